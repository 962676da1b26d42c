// Reads a buffer back after every launch, though the kernel only reads it.
// sizes: 4 32 (MiB)
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_uint *host = numbers(bytes, 1);
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
  WRITE(queue, in, CL_TRUE, bytes, host);
  start_clock();
#ifdef FIXED
  READ(queue, in, CL_TRUE, bytes, host);
#endif
  for (int round = 0; round < 25; round++) {
    LAUNCH(queue, add, bytes / 4, 256);
#ifndef FIXED
    READ(queue, in, CL_TRUE, bytes, host); // finding: repeated-readback
#endif
  }
  CHECK(clFinish(queue));
  stop_clock();
  free(host);
  release(in);
  return checksum(out);
}
