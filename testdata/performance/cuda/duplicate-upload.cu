// Uploads a constant table from pinned memory before every launch.
// sizes: 16 (MiB)
#include "harness.cuh"

static unsigned run(long size) {
  long bytes = size * MIB;
  unsigned *host = pinned(bytes, 1), *in = zeros(bytes), *out = zeros(bytes);
  start_clock();
#ifdef FIXED
  CHECK(cudaMemcpyAsync(in, host, bytes, UP));
#endif
  for (int round = 0; round < 100; round++) {
#ifndef FIXED
    CHECK(cudaMemcpyAsync(in, host, bytes, UP)); // finding: duplicate-upload
#endif
    add<<<blocks(bytes), 256>>>(in, out);
  }
  stop_clock();
  CHECK(cudaFreeHost(host));
  CHECK(cudaFree(in));
  return checksum(out);
}
