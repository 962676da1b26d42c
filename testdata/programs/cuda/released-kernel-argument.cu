// Passes a kernel memory that has been freed.
#include "common.cuh"

int main() {
  unsigned *other = zeros(4096), *data = zeros(4096);
#ifndef FIXED
  CHECK(cudaFree(data));
#endif
  // next line: released-kernel-argument
  add<<<4, 256>>>(data, other);
  cudaDeviceSynchronize();
}
