// Allocates a temporary for every launch.
// sizes: 4 (MiB)
#include "harness.cuh"

static unsigned run(long size) {
  long bytes = size * MIB;
  unsigned *out = zeros(bytes), *scratch = nullptr;
  start_clock();
  for (int round = 0; round < 200; round++) {
    if (!scratch) {
      CHECK(cudaMalloc(&scratch, bytes)); // finding: allocation-churn
    }
    CHECK(cudaMemset(scratch, 1, bytes));
    add<<<blocks(bytes), 256>>>(scratch, out);
#ifndef FIXED
    CHECK(cudaFree(scratch));
    scratch = nullptr;
#endif
  }
  CHECK(cudaFree(scratch));
  stop_clock();
  return checksum(out);
}
