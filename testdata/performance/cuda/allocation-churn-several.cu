// A function that allocates three large temporaries, called in a loop.
// sizes: 64 (MiB)
#include "harness.cuh"

static unsigned run(long size) {
  long bytes = size * MIB;
  unsigned *out = zeros(bytes), *scratch[3] = {};
  start_clock();
  for (int round = 0; round < 40; round++) {
    for (unsigned *&one : scratch) {
      if (!one) {
        CHECK(cudaMalloc(&one, bytes)); // finding: allocation-churn
      }
      CHECK(cudaMemset(one, 1, bytes));
      add<<<blocks(bytes), 256>>>(one, out);
    }
#ifndef FIXED
    for (unsigned *&one : scratch) {
      CHECK(cudaFree(one));
      one = nullptr;
    }
#endif
  }
  for (unsigned *one : scratch) {
    CHECK(cudaFree(one));
  }
  stop_clock();
  return checksum(out);
}
