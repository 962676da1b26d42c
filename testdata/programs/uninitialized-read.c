// Launches a kernel on an input that was never uploaded.
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static const size_t items = ITEMS;

static const char *SOURCE = "kernel void twice(global const float *in, global float *out) {"
                            "  out[get_global_id(0)] = 2 * in[get_global_id(0)];"
                            "}";

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_kernel kernel = new_kernel(SOURCE, "twice");
  cl_mem in = clCreateBuffer(context, CL_MEM_READ_ONLY, BYTES, NULL, NULL);
  cl_mem out = new_buffer(0, BYTES, NULL);

#ifdef FIXED
  static float host[ITEMS];
  CHECK(clEnqueueWriteBuffer(queue, in, CL_TRUE, 0, BYTES, host, 0, NULL, NULL));
#endif
  CHECK(clSetKernelArg(kernel, 0, sizeof in, &in));
  CHECK(clSetKernelArg(kernel, 1, sizeof out, &out));
  // next line: uninitialized-read
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
  CHECK(clFinish(queue));
  CHECK(clReleaseMemObject(in));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
