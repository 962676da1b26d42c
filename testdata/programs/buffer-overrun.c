// Rounds the launch up to whole work-groups, and does not check the index.
// options: --sanitize
#include "common.h"

enum { COUNT = 1000, GROUP = 64 };
static const size_t items = (COUNT + GROUP - 1) / GROUP * GROUP, group = GROUP;

static const char *SOURCE = "kernel void number(global float *out, uint count) {"
                            "  size_t i = get_global_id(0);"
#ifdef FIXED
                            "  if (i < count) out[i] = i;"
#else
                            "  out[i] = i;"
#endif
                            "}";

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_kernel kernel = new_kernel(SOURCE, "number");
  cl_mem out = new_buffer(CL_MEM_WRITE_ONLY, COUNT * sizeof(float), NULL);
  CHECK(clSetKernelArg(kernel, 0, sizeof out, &out));
  CHECK(clSetKernelArg(kernel, 1, sizeof(cl_uint), &(cl_uint){COUNT}));
  // next line: buffer-overrun
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL));
  CHECK(clFinish(queue));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
