// Forgets to upload a kernel's input.
#include "common.cuh"

int main() {
  unsigned *in, *out = zeros(4096);
  CHECK(cudaMalloc(&in, 4096));
#ifdef FIXED
  CHECK(cudaMemcpy(in, numbers(4096, 1), 4096, cudaMemcpyHostToDevice));
#endif
  // next line: uninitialized-read
  add<<<4, 256>>>(in, out);
  CHECK(cudaDeviceSynchronize());
}
