// A solver that creates its buffers anew in each round, as `to_device(x)` and `.get()` do.
// sizes: 16 (MiB)
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_uint *host = numbers(bytes, 1);
  cl_mem state = BUFFER(CL_MEM_COPY_HOST_PTR, bytes, host);
  start_clock();
  for (int round = 0; round < 20; round++) {
    bind(count, state, 3);
    LAUNCH(queue, count, bytes / 4, 256);
#ifndef FIXED
    READ(queue, state, CL_TRUE, bytes, host);
    release(state);
    state = BUFFER(CL_MEM_COPY_HOST_PTR, bytes, host); // finding: round-trip-transfer
#endif
  }
  CHECK(clFinish(queue));
  stop_clock();
  free(host);
  return checksum(state);
}
