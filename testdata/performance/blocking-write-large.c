// The same with larger blocks, and more for the device to do.
// sizes: 256 2048 (KiB)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024, rounds = 200;
  cl_uint *host = numbers(rounds * bytes, 1);
  cl_mem in = zeros(bytes), out = zeros(4 * MIB);
  bind_add(add, in, out);
  bind(stir, out, 500);
#ifdef FIXED
  cl_bool blocks = CL_FALSE;
#else
  cl_bool blocks = CL_TRUE;
#endif
  start_clock();
  for (long round = 0; round < rounds; round++) {
    WRITE(queue, in, blocks, bytes, host + round * bytes / 4); // finding: blocking-write
    LAUNCH(queue, add, bytes / 4, 256);
    LAUNCH(queue, stir, MIB, 256);
  }
  CHECK(clFinish(queue));
  stop_clock();
  free(host);
  release(in);
  return checksum(out);
}
