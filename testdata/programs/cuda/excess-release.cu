// Frees an allocation twice.
#include "common.cuh"

int main() {
  unsigned *data = zeros(4096);
  CHECK(cudaFree(data));
#ifndef FIXED
  // next line: excess-release
  cudaFree(data);
#endif
}
