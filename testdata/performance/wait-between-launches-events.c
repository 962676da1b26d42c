// Waits for an event after each pair of launches, whose local size the driver chooses.
// sizes: 1000 4000 (rounds)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  cl_mem in = zeros(MIB), out = zeros(MIB);
  bind_add(add, in, out);
  start_clock();
  for (long round = 0; round < size; round++) {
    cl_event done;
    size_t items = MIB / 4;
    bind(count, in, round);
    CHECK(clEnqueueNDRangeKernel(queue, count, 1, NULL, &items, NULL, 0, NULL, NULL));
    CHECK(clEnqueueNDRangeKernel(queue, add, 1, NULL, &items, NULL, 0, NULL, &done));
#ifndef FIXED
    CHECK(clWaitForEvents(1, &done)); // finding: wait-between-launches
#endif
    CHECK(clReleaseEvent(done));
  }
  CHECK(clFinish(queue));
  stop_clock();
  release(in);
  return checksum(out);
}
