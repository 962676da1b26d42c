// Blocks on each of eight small downloads into pinned memory.
// sizes: 400 (rounds)
#include "harness.cuh"

static unsigned run(long size) {
  unsigned *host = pinned(8 * 4 * KIB, 1), *parts[8];
  for (unsigned *&part : parts) {
    part = zeros(4 * KIB);
  }
  start_clock();
  for (long round = 0; round < size; round++) {
    for (unsigned *part : parts) {
      count<<<4, 256>>>(part, 1);
    }
    for (int i = 0; i < 8; i++) {
#ifdef FIXED
      CHECK(cudaMemcpyAsync(host + i * KIB, parts[i], 4 * KIB, DOWN));
#else
      CHECK(cudaMemcpy(host + i * KIB, parts[i], 4 * KIB, DOWN)); // finding: blocking-transfer-run
#endif
    }
#ifdef FIXED
    CHECK(cudaStreamSynchronize(0));
#endif
  }
  stop_clock();
  unsigned sum = host[0];
  for (unsigned *part : parts) {
    sum += checksum(part);
  }
  CHECK(cudaFreeHost(host));
  return sum;
}
