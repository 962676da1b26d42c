// Asks for an event with each launch, and never releases it.
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static const size_t items = ITEMS;

static const char *SOURCE = "kernel void count(global float *out) {"
                            "  out[get_global_id(0)] = get_global_id(0);"
                            "}";

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_kernel kernel = new_kernel(SOURCE, "count");
  cl_mem out = new_buffer(0, BYTES, NULL);
  CHECK(clSetKernelArg(kernel, 0, sizeof out, &out));
  for (int round = 0; round < 300; round++) {
    cl_event event;
    // next line: leaked-object
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event));

#ifdef FIXED
    CHECK(clReleaseEvent(event));
#endif
  }
  CHECK(clFinish(queue));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
