// Creates, fills, processes, reads and releases a buffer for every frame.
// sizes: 64 4096 (KiB)
// devices: gpu
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024;
  cl_uint *host = pinned(bytes, 1);
  cl_mem out = zeros(bytes);
  start_clock();
#ifdef FIXED
  cl_mem frame = BUFFER(0, bytes, NULL);
#endif
  for (int round = 0; round < 300; round++) {
#ifndef FIXED
    cl_mem frame = BUFFER(0, bytes, NULL); // finding: allocation-churn
#endif
    host[0] = round;
    WRITE(queue, frame, CL_FALSE, bytes, host);
    bind(stir, frame, 50);
    LAUNCH(queue, stir, bytes / 4, 256);
    READ(queue, frame, CL_TRUE, bytes, host);
#ifndef FIXED
    release(frame);
#endif
  }
#ifdef FIXED
  release(frame);
#endif
  stop_clock();
  return host[1] + checksum(out);
}
