// Allocates a temporary in each round and frees none.
#include "common.cuh"

int main() {
  unsigned *out = zeros(4096);
  for (int round = 0; round < 20; round++) {
    unsigned *scratch;
    // next line: leaked-object
    CHECK(cudaMalloc(&scratch, 4096));
    CHECK(cudaMemset(scratch, 1, 4096));
    add<<<4, 256>>>(scratch, out);
#ifdef FIXED
    CHECK(cudaFree(scratch));
#endif
  }
  CHECK(cudaDeviceReset());
}
