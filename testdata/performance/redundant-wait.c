// Calls clFinish after each blocking read.
// sizes: 4000 16000 (rounds)
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  cl_mem data = zeros(4096);
  bind(count, data, 1);
  cl_uint first;
  start_clock();
  for (long round = 0; round < size; round++) {
    LAUNCH(queue, count, 1024, 256);
    READ(queue, data, CL_TRUE, 4, &first);
#ifndef FIXED
    CHECK(clFinish(queue)); // finding: redundant-wait
#endif
  }
  stop_clock();
  return checksum(data);
}
