// Downloads each round's result into ordinary memory.
// sizes: 8 (MiB)
#include "harness.cuh"

static unsigned run(long size) {
  long bytes = size * MIB;
#ifdef FIXED
  unsigned *host = pinned(bytes, 1);
#else
  unsigned *host = numbers(bytes, 1);
#endif
  unsigned *data = zeros(bytes), sum = 0;
  start_clock();
  for (int round = 0; round < 50; round++) {
    stir<<<blocks(bytes), 256>>>(data, 50);
    CHECK(cudaMemcpy(host, data, bytes, DOWN)); // finding: unpinned-transfer
    sum += host[round];
  }
  stop_clock();
#ifdef FIXED
  CHECK(cudaFreeHost(host));
#else
  free(host);
#endif
  return sum + checksum(data);
}
