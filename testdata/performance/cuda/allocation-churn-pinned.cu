// Allocates pinned memory for every batch.
// sizes: 4 (MiB)
#include "harness.cuh"

static unsigned run(long size) {
  long bytes = size * MIB;
  unsigned *in = zeros(bytes), *out = zeros(bytes), *batch = nullptr;
  start_clock();
  for (int round = 0; round < 30; round++) {
    if (!batch) {
      CHECK(cudaMallocHost(&batch, bytes)); // finding: allocation-churn
    }
    CHECK(cudaMemcpy(in, fill(batch, bytes, round), bytes, UP));
    add<<<blocks(bytes), 256>>>(in, out);
#ifndef FIXED
    CHECK(cudaFreeHost(batch));
    batch = nullptr;
#endif
  }
  CHECK(cudaFreeHost(batch));
  stop_clock();
  CHECK(cudaFree(in));
  return checksum(out);
}
