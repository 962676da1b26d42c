// Copies one buffer to another through the host.
// sizes: 4 32 (MiB)
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_uint *host = numbers(bytes, 1);
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
  WRITE(queue, in, CL_TRUE, bytes, host);
  start_clock();
  for (int round = 0; round < 20; round++) {
    LAUNCH(queue, add, bytes / 4, 256);
#ifdef FIXED
    CHECK(clEnqueueCopyBuffer(queue, out, in, 0, 0, bytes, 0, NULL, NULL));
#else
    READ(queue, out, CL_TRUE, bytes, host);
    WRITE(queue, in, CL_TRUE, bytes, host); // finding: round-trip-transfer
#endif
  }
  CHECK(clFinish(queue));
  stop_clock();
  free(host);
  release(in);
  return checksum(out);
}
