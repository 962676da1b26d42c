// Reads a constant table back beside each result, and waits once for both.
// sizes: 16 1024 (KiB)
// devices: gpu
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024;
  cl_uint *host = numbers(bytes, 1), first;
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
  WRITE(queue, in, CL_TRUE, bytes, host);
  start_clock();
  for (int round = 0; round < 500; round++) {
    LAUNCH(queue, add, bytes / 4, 256);
#ifndef FIXED
    READ(queue, in, CL_FALSE, bytes, host); // finding: repeated-readback
#endif
    READ(queue, out, CL_TRUE, 4, &first);
  }
  stop_clock();
  free(host);
  release(in);
  return checksum(out);
}
