// Sends each frame from ordinary memory, and fetches it back, beside a kernel that takes time.
// sizes: 256 4096 (KiB)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024;
  cl_mem frame = zeros(bytes);
  bind(stir, frame, 1000);
#ifdef FIXED
  cl_uint *host = pinned(bytes, 1);
#else
  cl_uint *host = numbers(bytes, 1);
#endif
  start_clock();
  for (int round = 0; round < 200; round++) {
    host[0] = round;
    WRITE(queue, frame, CL_FALSE, bytes, host); // finding: unpinned-transfer
    LAUNCH(queue, stir, bytes / 4, 256);
    READ(queue, frame, CL_TRUE, bytes, host); // finding: unpinned-transfer
  }
  stop_clock();
#ifndef FIXED
  free(host);
#endif
  return checksum(frame);
}
