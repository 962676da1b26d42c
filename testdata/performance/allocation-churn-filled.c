// Creates the input from host memory for every launch.
// sizes: 1 16 (MiB)
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_uint *host = numbers(bytes, 1);
  cl_mem out = zeros(bytes);
  start_clock();
#ifdef FIXED
  cl_mem in = BUFFER(0, bytes, NULL);
#endif
  for (int round = 0; round < 40; round++) {
    host[0] = round;
#ifdef FIXED
    WRITE(queue, in, CL_TRUE, bytes, host);
#else
    cl_mem in = BUFFER(CL_MEM_COPY_HOST_PTR, bytes, host); // finding: allocation-churn
#endif
    bind_add(add, in, out);
    LAUNCH(queue, add, bytes / 4, 256);
#ifndef FIXED
    release(in);
#endif
  }
#ifdef FIXED
  release(in);
#endif
  CHECK(clFinish(queue));
  stop_clock();
  free(host);
  return checksum(out);
}
