// Uploads a constant table before every launch.
// sizes: 4 32 (MiB)
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_uint *host = numbers(bytes, 1);
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
  start_clock();
#ifdef FIXED
  WRITE(queue, in, CL_TRUE, bytes, host);
#endif
  for (int round = 0; round < 30; round++) {
#ifndef FIXED
    WRITE(queue, in, CL_TRUE, bytes, host); // finding: duplicate-upload
#endif
    LAUNCH(queue, add, bytes / 4, 256);
  }
  CHECK(clFinish(queue));
  stop_clock();
  free(host);
  release(in);
  return checksum(out);
}
