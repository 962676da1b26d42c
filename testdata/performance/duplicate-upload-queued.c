// The same with small writes that do not block.
// sizes: 16 512 (KiB)
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024;
  cl_uint *host = numbers(bytes, 1);
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
  start_clock();
#ifdef FIXED
  WRITE(queue, in, CL_FALSE, bytes, host);
#endif
  for (int round = 0; round < 1000; round++) {
#ifndef FIXED
    WRITE(queue, in, CL_FALSE, bytes, host); // finding: duplicate-upload
#endif
    LAUNCH(queue, add, bytes / 4, 256);
  }
  CHECK(clFinish(queue));
  stop_clock();
  free(host);
  release(in);
  return checksum(out);
}
