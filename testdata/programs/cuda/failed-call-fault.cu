// A kernel uses a null pointer, and every later call fails.
#include "common.cuh"

int main() {
  unsigned *data = zeros(4096), host[1024];
#ifdef FIXED
  count<<<4, 256>>>(data, 1);
#else
  count<<<4, 256>>>(nullptr, 1);
#endif
  // next line: failed-call
  cudaDeviceSynchronize();
  cudaMemcpy(host, data, sizeof host, cudaMemcpyDeviceToHost);
  cudaFree(data);
}
