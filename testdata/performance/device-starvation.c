// Host and device take turns.
// sizes: 5000 30000 (steps)
// devices: gpu
#include "harness.h"

static cl_uint run(long size) {
  cl_mem data = zeros(4 * MIB);
  cl_uint first, seen = 0;
  bind(stir, data, size);
  start_clock();
  for (int round = 0; round < 30; round++) {
    LAUNCH(queue, stir, MIB, 256); // finding: device-starvation
#ifdef FIXED
    CHECK(clFlush(queue));
    work_for(2000000);
    READ(queue, data, CL_TRUE, 4, &first);
#else
    READ(queue, data, CL_TRUE, 4, &first);
    work_for(2000000);
#endif
    seen += first;
  }
  stop_clock();
  return seen + checksum(data);
}
