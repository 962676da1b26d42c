// Reads a part of a buffer on one queue while a kernel fills it on another.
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
  cl_buffer_region half = {BYTES / 2, BYTES / 2};
  cl_mem part = clCreateSubBuffer(out, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, NULL);
  CHECK(clSetKernelArg(kernel, 0, sizeof out, &out));
  cl_event event;
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event));
  CHECK(clFlush(queue));

#ifdef FIXED
  CHECK(clEnqueueReadBuffer(other, part, CL_TRUE, 0, half.size, host, 1, &event, NULL));
#else
  // next line: unordered-access
  CHECK(clEnqueueReadBuffer(other, part, CL_TRUE, 0, half.size, host, 0, NULL, NULL));
#endif
  CHECK(clFinish(queue));
  CHECK(clReleaseEvent(event));
  CHECK(clReleaseMemObject(part));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(other));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
