// Downloads an unchanged table into pinned memory after every launch.
// sizes: 1 (MiB)
#include "harness.cuh"

static unsigned run(long size) {
  long bytes = size * MIB;
  unsigned *host = pinned(bytes, 1), *table = zeros(bytes), *out = zeros(bytes);
  CHECK(cudaMemcpy(table, host, bytes, UP));
  stir<<<blocks(bytes), 256>>>(table, 3);
  CHECK(cudaMemcpy(host, table, bytes, DOWN));
  start_clock();
  for (int round = 0; round < 600; round++) {
    add<<<blocks(bytes), 256>>>(table, out);
#ifndef FIXED
    CHECK(cudaMemcpy(host, table, bytes, DOWN)); // finding: repeated-readback
#endif
  }
  stop_clock();
  CHECK(cudaFreeHost(host));
  CHECK(cudaFree(table));
  return checksum(out);
}
