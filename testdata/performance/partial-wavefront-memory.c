// Runs a kernel that memory holds back in groups of eight.
// sizes: 4 64 (MiB)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
#ifdef FIXED
  size_t group = 256;
#else
  size_t group = 8;
#endif
  start_clock();
  for (int round = 0; round < 100; round++) {
    LAUNCH(queue, add, bytes / 4, group); // finding: partial-wavefront
  }
  CHECK(clFinish(queue));
  stop_clock();
  release(in);
  return checksum(out);
}
