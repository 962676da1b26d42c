// Polls until the kernel has finished.
// sizes: 20000 100000 (steps)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  cl_mem data = zeros(4 * MIB);
  cl_event done;
  bind(stir, data, size);
  start_clock();
  CHECK(clEnqueueNDRangeKernel(queue, stir, 1, NULL, &(size_t){MIB}, NULL, 0, NULL, &done));
  CHECK(clFlush(queue));
#ifndef FIXED
  for (cl_int status = CL_QUEUED; status > CL_COMPLETE;) {
    CHECK(clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, // finding: busy-wait
                         sizeof status, &status, NULL));
  }
#endif
  CHECK(clWaitForEvents(1, &done));
  stop_clock();
  CHECK(clReleaseEvent(done));
  return checksum(data);
}
