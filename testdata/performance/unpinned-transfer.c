// Uploads every frame from ordinary memory.
// sizes: 4 32 (MiB)
// devices: gpu
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
#ifdef FIXED
  cl_uint *host = pinned(bytes, 1);
#else
  cl_uint *host = numbers(bytes, 1);
#endif
  start_clock();
  for (int round = 0; round < 40; round++) {
    host[0] = round;
    WRITE(queue, in, CL_TRUE, bytes, host); // finding: unpinned-transfer
    LAUNCH(queue, add, bytes / 4, 256);
  }
  CHECK(clFinish(queue));
  stop_clock();
#ifndef FIXED
  free(host);
#endif
  release(in);
  return checksum(out);
}
