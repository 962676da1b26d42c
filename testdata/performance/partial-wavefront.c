// Runs groups of four work-items.
// sizes: 500 5000 (steps)
// devices: gpu
#include "harness.h"

static cl_uint run(long size) {
  cl_mem data = zeros(4 * MIB);
  bind(stir, data, size);
#ifdef FIXED
  size_t group = 256;
#else
  size_t group = 4;
#endif
  start_clock();
  for (int round = 0; round < 10; round++) {
    LAUNCH(queue, stir, MIB, group); // finding: partial-wavefront
  }
  CHECK(clFinish(queue));
  stop_clock();
  return checksum(data);
}
