// Reads every frame into ordinary memory, without blocking.
// sizes: 2 16 (MiB)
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
    LAUNCH(queue, add, bytes / 4, 256);
    READ(queue, out, CL_FALSE, bytes, host); // finding: unpinned-transfer
    CHECK(clFinish(queue));
  }
  stop_clock();
#ifndef FIXED
  free(host);
#endif
  release(in);
  return checksum(out);
}
