// Hands a pinned result from one stage to the next through the host.
// sizes: 128 8192 (KiB)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024;
  cl_uint *host = pinned(bytes, 1);
  cl_mem first = zeros(bytes), second = zeros(bytes), out = zeros(bytes);
  WRITE(queue, first, CL_TRUE, bytes, host);
  bind(stir, first, 30);
  bind_add(add, second, out);
  start_clock();
  for (int round = 0; round < 400; round++) {
    LAUNCH(queue, stir, bytes / 4, 256);
#ifdef FIXED
    CHECK(clEnqueueCopyBuffer(queue, first, second, 0, 0, bytes, 0, NULL, NULL));
#else
    READ(queue, first, CL_TRUE, bytes, host);
    WRITE(queue, second, CL_FALSE, bytes, host); // finding: round-trip-transfer
#endif
    LAUNCH(queue, add, bytes / 4, 256);
  }
  CHECK(clFinish(queue));
  stop_clock();
  release(first);
  release(second);
  return checksum(out);
}
