// Polls the second of two launches without flushing their queue.
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static float host[ITEMS];
static const size_t items = ITEMS;

static const char *SOURCE = "kernel void spin(volatile global float *out) {"
                            "  for (int i = 0; i < 100000; i++) out[get_global_id(0)] += 1;"
                            "}";

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_kernel kernel = new_kernel(SOURCE, "spin");
  cl_mem out = new_buffer(CL_MEM_COPY_HOST_PTR, BYTES, host);
  CHECK(clSetKernelArg(kernel, 0, sizeof out, &out));
  cl_event event;
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event));

#ifdef FIXED
  CHECK(clFlush(queue));
#endif
  cl_int stage = CL_QUEUED;
  for (int poll = 0; poll < 100 && stage != CL_COMPLETE; poll++) {
    // next line: poll-without-flush
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof stage, &stage, NULL));
  }
  CHECK(clFinish(queue));
  CHECK(clReleaseEvent(event));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
