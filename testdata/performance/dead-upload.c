// Clears the input from the host, and then overwrites it.
// sizes: 4 32 (MiB)
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_uint *host = numbers(bytes, 1);
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
  cl_uint *blank = numbers(bytes, 2);
  start_clock();
  for (int round = 0; round < 20; round++) {
#ifndef FIXED
    WRITE(queue, in, CL_TRUE, bytes, blank); // finding: dead-upload
#endif
    host[0] = round;
    WRITE(queue, in, CL_TRUE, bytes, host);
    LAUNCH(queue, add, bytes / 4, 256);
  }
  CHECK(clFinish(queue));
  stop_clock();
  free(host);
  free(blank);
  release(in);
  return checksum(out);
}
