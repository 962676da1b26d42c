// Creates the kernel for every launch.
// sizes: 2000 10000 (rounds)
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  cl_mem data = zeros(4096);
  bind(count, data, 1);
  start_clock();
  for (long round = 0; round < size; round++) {
#ifdef FIXED
    cl_kernel own = count;
#else
    cl_kernel own = made(clCreateKernel(program, "count", NULL)); // finding: setup-churn
#endif
    bind(own, data, 1);
    LAUNCH(queue, own, 1024, 256);
#ifndef FIXED
    CHECK(clReleaseKernel(own));
#endif
  }
  CHECK(clFinish(queue));
  stop_clock();
  return checksum(data);
}
