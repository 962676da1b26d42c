// Uploads a constant table from pinned memory without blocking, and reads a result in each round.
// sizes: 256 8192 (KiB)
// devices: gpu
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024;
  cl_uint *host = pinned(bytes, 1), first;
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
  start_clock();
#ifdef FIXED
  WRITE(queue, in, CL_FALSE, bytes, host);
#endif
  for (int round = 0; round < 600; round++) {
#ifndef FIXED
    WRITE(queue, in, CL_FALSE, bytes, host); // finding: duplicate-upload
#endif
    LAUNCH(queue, add, bytes / 4, 256);
    READ(queue, out, CL_TRUE, 4, &first);
  }
  stop_clock();
  release(in);
  return checksum(out);
}
