// A solver step that allocates, uploads, computes, downloads and frees.
// sizes: 4 (MiB)
#include "harness.cuh"

static unsigned run(long size) {
  long bytes = size * MIB;
  unsigned *host = numbers(bytes, 1), *state = zeros(bytes);
  CHECK(cudaMemcpy(state, host, bytes, UP));
  start_clock();
  for (int round = 0; round < 50; round++) {
    stir<<<blocks(bytes), 256>>>(state, 20);
#ifndef FIXED
    CHECK(cudaMemcpy(host, state, bytes, DOWN));
    CHECK(cudaFree(state));
    CHECK(cudaMalloc(&state, bytes));
    CHECK(cudaMemcpy(state, host, bytes, UP)); // finding: round-trip-transfer
#endif
  }
  stop_clock();
  free(host);
  return checksum(state);
}
