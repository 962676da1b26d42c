// Uploads an array that a memset overwrites at once.
// sizes: 8 (MiB)
#include "harness.cuh"

static unsigned run(long size) {
  long bytes = size * MIB;
  unsigned *host = numbers(bytes, 1), *out = zeros(bytes);
  start_clock();
  for (int round = 0; round < 30; round++) {
    host[0] = round;
#ifndef FIXED
    CHECK(cudaMemcpy(out, host, bytes, UP)); // finding: dead-upload
#endif
    CHECK(cudaMemset(out, 0, bytes));
    count<<<blocks(bytes), 256>>>(out, round);
  }
  stop_clock();
  free(host);
  return checksum(out);
}
