// Waits for a launch behind a user event that it never sets, until an alarm ends it.
#include "common.h"
#include <unistd.h>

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
  cl_event user = clCreateUserEvent(context, NULL);
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 1, &user, NULL));

#ifdef FIXED
  CHECK(clSetUserEventStatus(user, CL_COMPLETE));
#else
  alarm(1);
#endif
  // next line: abandoned-user-event
  CHECK(clFinish(queue));
  CHECK(clReleaseEvent(user));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
