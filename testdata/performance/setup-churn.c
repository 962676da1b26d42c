// Creates a queue for every launch.
// sizes: 200 1000 (rounds)
#include "harness.h"

static cl_uint run(long size) {
  cl_mem data = zeros(4096);
  bind(count, data, 1);
  start_clock();
  for (long round = 0; round < size; round++) {
#ifdef FIXED
    cl_command_queue own = queue;
#else
    cl_command_queue own = made(clCreateCommandQueueWithProperties( // finding: setup-churn
        context, device, NULL, NULL));
#endif
    LAUNCH(own, count, 1024, 256);
    CHECK(clFinish(own));
#ifndef FIXED
    CHECK(clReleaseCommandQueue(own));
#endif
  }
  stop_clock();
  return checksum(data);
}
