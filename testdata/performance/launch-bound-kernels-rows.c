// Launches a kernel for each row, with a new argument and no local size.
// sizes: 2000 8000 (rows)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  cl_mem data = zeros(size * 1024);
  start_clock();
#ifdef FIXED
  bind(count, data, 1);
  CHECK(clEnqueueNDRangeKernel(queue, count, 1, NULL, &(size_t){size * 256}, NULL, 0, NULL, NULL));
#else
  for (size_t first = 0; first < (size_t)size * 256; first += 256) {
    bind(count, data, 1);
    CHECK(clEnqueueNDRangeKernel(queue, count, 1, &first, // finding: launch-bound-kernels
                                 &(size_t){256}, NULL, 0, NULL, NULL));
  }
#endif
  CHECK(clFinish(queue));
  stop_clock();
  return checksum(data);
}
