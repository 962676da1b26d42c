// Uses both devices through the runtime. A comment gives each call's line in the trace.
#include <stddef.h>
#include <stdio.h>

int cudaSetDevice(int), cudaMalloc(void *, size_t), cudaFree(void *), cudaDeviceSynchronize(void);
int cudaLaunchKernel(const char *, unsigned, void **);
int cudaMemcpy(void *, void *, size_t), cudaMemset(void *, size_t);

int main(void) {
  char text[8] = "device", *data;
  for (int device = 0; device < 2; device++) {
    cudaSetDevice(device);     // call: cuDevicePrimaryCtxRetain
    cudaMalloc(&data, 8);      // call: cudaMalloc
    cudaMemcpy(data, text, 8); // call: cudaMemcpy
    cudaMemset(data, 1);       // call: cuMemsetD8_unknown_version
    cudaDeviceSynchronize();   // call: cudaDeviceSynchronize
    cudaMemcpy(text, data, 8); // call: cudaMemcpy
    void *parameters[] = {&data};
    cudaLaunchKernel("empty", 32, parameters);   // call: cudaLaunchKernel
    cudaLaunchKernel("empty", 32, NULL);         // call: cudaLaunchKernel
    cudaLaunchKernel("empty", 2048, parameters); // call: cudaLaunchKernel
    cudaFree(data);                              // call: cudaFree
    puts(text);
  }
}
