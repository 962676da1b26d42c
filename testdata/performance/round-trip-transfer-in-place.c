// Fetches the state after each step, and sends it back before the next.
// sizes: 16 1024 (KiB)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024;
  cl_uint *host = numbers(bytes, 1);
  cl_mem state = zeros(bytes);
  bind(stir, state, 20);
  WRITE(queue, state, CL_TRUE, bytes, host);
  start_clock();
  for (int round = 0; round < 500; round++) {
    LAUNCH(queue, stir, bytes / 4, 256);
#ifndef FIXED
    READ(queue, state, CL_TRUE, bytes, host);
    WRITE(queue, state, CL_TRUE, bytes, host); // finding: round-trip-transfer
#endif
  }
  CHECK(clFinish(queue));
  stop_clock();
  free(host);
  return checksum(state);
}
