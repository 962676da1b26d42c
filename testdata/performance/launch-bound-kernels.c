// Launches a kernel for each step of a count.
// sizes: 4000 20000 (launches)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  cl_mem data = zeros(4096);
  bind(count, data, 1);
  start_clock();
#ifdef FIXED
  bind(count, data, size);
  LAUNCH(queue, count, 1024, 256);
#else
  for (long step = 0; step < size; step++) {
    LAUNCH(queue, count, 1024, 256); // finding: launch-bound-kernels
  }
#endif
  CHECK(clFinish(queue));
  stop_clock();
  return checksum(data);
}
