// Waits for the device after a download that has already done so.
// sizes: 10000 (rounds)
#include "harness.cuh"

static unsigned run(long size) {
  unsigned *data = zeros(4 * KIB), head;
  start_clock();
  for (long round = 0; round < size; round++) {
    count<<<4, 256>>>(data, 1);
    CHECK(cudaMemcpy(&head, data, sizeof head, DOWN));
#ifndef FIXED
    CHECK(cudaDeviceSynchronize()); // finding: redundant-wait
#endif
  }
  stop_clock();
  return checksum(data);
}
