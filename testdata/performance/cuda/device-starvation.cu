// Does the host's work after each wait, where it could do it before.
// sizes: 3000 (steps)
#include "harness.cuh"

static unsigned run(long size) {
  unsigned *data = zeros(4 * MIB), head;
  start_clock();
  for (int round = 0; round < 60; round++) {
    stir<<<blocks(4 * MIB), 256>>>(data, size); // finding: device-starvation
#ifdef FIXED
    work_for(600000);
#endif
    CHECK(cudaMemcpy(&head, data, sizeof head, DOWN));
#ifndef FIXED
    work_for(600000);
#endif
  }
  stop_clock();
  return checksum(data);
}
