// Uploads a constant table, waits, and runs small groups, all in one loop.
// sizes: 2 16 (MiB)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_uint *host = numbers(bytes, 1);
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
  bind(stir, out, 100);
#ifdef FIXED
  size_t group = 256;
#else
  size_t group = 8;
#endif
  start_clock();
#ifdef FIXED
  WRITE(queue, in, CL_TRUE, bytes, host);
#endif
  for (int round = 0; round < 40; round++) {
#ifndef FIXED
    WRITE(queue, in, CL_TRUE, bytes, host); // finding: duplicate-upload
#endif
    LAUNCH(queue, add, bytes / 4, 256);
#ifndef FIXED
    CHECK(clFinish(queue)); // finding: wait-between-launches
#endif
    LAUNCH(queue, stir, bytes / 4, group); // finding: partial-wavefront
  }
  CHECK(clFinish(queue));
  stop_clock();
  free(host);
  release(in);
  return checksum(out);
}
