// Uploads the same weights from ordinary memory before every launch.
// sizes: 256 (KiB)
#include "harness.cuh"

static unsigned run(long size) {
  long bytes = size * KIB;
  unsigned *host = numbers(bytes, 1), *weights = zeros(bytes), *out = zeros(bytes);
  CHECK(cudaMemcpy(weights, host, bytes, UP));
  start_clock();
  for (int round = 0; round < 1000; round++) {
#ifndef FIXED
    CHECK(cudaMemcpy(weights, host, bytes, UP)); // finding: duplicate-upload
#endif
    add<<<blocks(bytes), 256>>>(weights, out);
  }
  stop_clock();
  free(host);
  CHECK(cudaFree(weights));
  return checksum(out);
}
