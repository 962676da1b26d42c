// Waits on one queue for a launch on another that it has not flushed.
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static float host[ITEMS];
static const size_t items = ITEMS;

static const char *SOURCE = "kernel void count(global float *out) {"
                            "  out[get_global_id(0)] = get_global_id(0);"
                            "}";

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_command_queue other = new_queue(0);
  cl_kernel kernel = new_kernel(SOURCE, "count");
  cl_mem out = new_buffer(0, BYTES, NULL);
  CHECK(clSetKernelArg(kernel, 0, sizeof out, &out));
  cl_event event;
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event));

#ifdef FIXED
  CHECK(clFlush(queue));
#endif
  // next line: unflushed-cross-queue-wait
  CHECK(clEnqueueReadBuffer(other, out, CL_TRUE, 0, BYTES, host, 1, &event, NULL));
  CHECK(clReleaseEvent(event));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(other));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
