// Waits for the device after each short launch.
// sizes: 5000 (launches)
#include "harness.cuh"

static unsigned run(long size) {
  unsigned *data = zeros(4 * KIB);
  start_clock();
  for (long round = 0; round < size; round++) {
    count<<<4, 256>>>(data, 1);
#ifndef FIXED
    CHECK(cudaDeviceSynchronize()); // finding: wait-between-launches
#endif
  }
  stop_clock();
  return checksum(data);
}
