// Copies from one allocation to another through the host.
// sizes: 16 (MiB)
#include "harness.cuh"

static unsigned run(long size) {
  long bytes = size * MIB;
  unsigned *host = numbers(bytes, 1), *first = zeros(bytes), *second = zeros(bytes);
  CHECK(cudaMemcpy(first, host, bytes, UP));
  start_clock();
  for (int round = 0; round < 20; round++) {
    stir<<<blocks(bytes), 256>>>(first, 3);
#ifdef FIXED
    CHECK(cudaMemcpy(second, first, bytes, cudaMemcpyDeviceToDevice));
#else
    CHECK(cudaMemcpy(host, first, bytes, DOWN));
    CHECK(cudaMemcpy(second, host, bytes, UP)); // finding: round-trip-transfer
#endif
    count<<<blocks(bytes), 256>>>(second, 1);
  }
  stop_clock();
  free(host);
  CHECK(cudaFree(first));
  return checksum(second);
}
