// Blocks on each block of a stream in pinned memory.
// sizes: 16 256 (KiB)
// devices: gpu
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024, rounds = 1000;
  cl_uint *host = pinned(rounds * bytes, 1);
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
#ifdef FIXED
  cl_bool blocks = CL_FALSE;
#else
  cl_bool blocks = CL_TRUE;
#endif
  start_clock();
  for (long round = 0; round < rounds; round++) {
    WRITE(queue, in, blocks, bytes, host + round * bytes / 4); // finding: blocking-write
    LAUNCH(queue, add, bytes / 4, 256);
  }
  CHECK(clFinish(queue));
  stop_clock();
  release(in);
  return checksum(out);
}
