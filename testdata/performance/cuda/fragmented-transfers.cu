// Uploads an array in pieces of 512 bytes.
// sizes: 4096 (pieces)
#include "harness.cuh"

static unsigned run(long size) {
  long bytes = size * 512;
  unsigned *host = numbers(bytes, 1), *data = zeros(bytes);
  start_clock();
#ifdef FIXED
  CHECK(cudaMemcpy(data, host, bytes, UP));
#else
  for (long at = 0; at < bytes / 4; at += 128) {
    CHECK(cudaMemcpy(data + at, host + at, 512, UP)); // finding: fragmented-transfers
  }
#endif
  count<<<blocks(bytes), 256>>>(data, 1);
  stop_clock();
  free(host);
  return checksum(data);
}
