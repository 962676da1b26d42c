// Gives all the work to four blocks.
// sizes: 200 (steps)
#include "harness.cuh"

__global__ void stir_all(unsigned *data, unsigned steps, unsigned length) {
  for (unsigned at = position(); at < length; at += gridDim.x * blockDim.x) {
    data[at] = stirred(data[at], steps);
  }
}

static unsigned run(long size) {
  unsigned *data = zeros(4 * MIB);
  stir_all<<<1, 32>>>(data, 0, 0);
  start_clock();
  for (int round = 0; round < 20; round++) {
#ifdef FIXED
    stir_all<<<1024, 256>>>(data, size, MIB);
#else
    stir_all<<<4, 256>>>(data, size, MIB); // finding: underfilled-device
#endif
  }
  stop_clock();
  return checksum(data);
}
