// Runs a kernel in place although its arguments are `restrict`.
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static float host[ITEMS];
static const size_t items = ITEMS;

static const char *SOURCE =
    "kernel void reverse(global const float *restrict in, global float *restrict out) {"
    "  out[get_global_id(0)] = in[get_global_size(0) - 1 - get_global_id(0)];"
    "}";

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_kernel kernel = new_kernel(SOURCE, "reverse");
  cl_mem in = new_buffer(CL_MEM_COPY_HOST_PTR, BYTES, host);
  cl_mem out = new_buffer(0, BYTES, NULL);
  CHECK(clSetKernelArg(kernel, 0, sizeof in, &in));

#ifdef FIXED
  CHECK(clSetKernelArg(kernel, 1, sizeof out, &out));
#else
  CHECK(clSetKernelArg(kernel, 1, sizeof in, &in));
#endif
  // next line: aliased-kernel-arguments
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
  CHECK(clFinish(queue));
  CHECK(clReleaseMemObject(in));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
