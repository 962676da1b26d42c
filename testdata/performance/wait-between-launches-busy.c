// Waits after each launch, and only then prepares the next.
// sizes: 100 2000 (steps)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  cl_mem data = zeros(4 * MIB);
  bind(stir, data, size);
  start_clock();
  for (int round = 0; round < 500; round++) {
    work_for(50000);
    LAUNCH(queue, stir, MIB, 256);
#ifndef FIXED
    CHECK(clFinish(queue)); // finding: wait-between-launches
#endif
  }
  CHECK(clFinish(queue));
  stop_clock();
  return checksum(data);
}
