// Waits after each of three kernels of an iteration, and reads a residual now and then.
// sizes: 64 8192 (KiB)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024;
  cl_mem x = zeros(bytes), y = zeros(bytes);
  cl_uint residual;
  bind(count, x, 3);
  bind_add(add, x, y);
  bind(stir, y, 10);
  cl_kernel steps[] = {count, add, stir};
  start_clock();
  for (int round = 1; round <= 800; round++) {
    for (int step = 0; step < 3; step++) {
      LAUNCH(queue, steps[step], bytes / 4, 256);
#ifndef FIXED
      CHECK(clFinish(queue)); // finding: wait-between-launches
#endif
    }
    if (round % 20 == 0) {
      READ(queue, y, CL_TRUE, 4, &residual);
    }
  }
  stop_clock();
  release(x);
  return checksum(y);
}
