// Waits after each short launch.
// sizes: 2000 10000 (launches)
#include "harness.h"

static cl_uint run(long size) {
  cl_mem data = zeros(4096);
  bind(count, data, 1);
  start_clock();
  for (long round = 0; round < size; round++) {
    LAUNCH(queue, count, 1024, 256);
#ifndef FIXED
    CHECK(clFinish(queue)); // finding: wait-between-launches
#endif
  }
  CHECK(clFinish(queue));
  stop_clock();
  return checksum(data);
}
