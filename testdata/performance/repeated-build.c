// Builds the program for every launch.
// sizes: 12 40 (rounds)
#include "harness.h"

static cl_uint run(long size) {
  cl_mem data = zeros(4096);
  bind(count, data, 1);
  start_clock();
  for (long round = 0; round < size; round++) {
#ifdef FIXED
    cl_kernel own = count;
#else
    cl_program again = made(clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL));
    CHECK(clBuildProgram(again, 1, &device, "", NULL, NULL)); // finding: repeated-build
    cl_kernel own = made(clCreateKernel(again, "count", NULL));
#endif
    bind(own, data, 1);
    LAUNCH(queue, own, 1024, 256);
    CHECK(clFinish(queue));
#ifndef FIXED
    CHECK(clReleaseKernel(own));
    CHECK(clReleaseProgram(again));
#endif
  }
  stop_clock();
  return checksum(data);
}
