// Creates a scratch buffer for every launch.
// sizes: 1 16 (MiB)
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_mem in = zeros(bytes), out = zeros(bytes);
  start_clock();
#ifdef FIXED
  cl_mem scratch = BUFFER(0, bytes, NULL);
#endif
  for (int round = 0; round < 100; round++) {
#ifndef FIXED
    cl_mem scratch = BUFFER(0, bytes, NULL); // finding: allocation-churn
#endif
    bind_add(add, in, scratch);
    LAUNCH(queue, add, bytes / 4, 256);
    CHECK(clFinish(queue));
#ifndef FIXED
    release(scratch);
#endif
  }
#ifdef FIXED
  release(scratch);
#endif
  stop_clock();
  release(in);
  return checksum(out);
}
