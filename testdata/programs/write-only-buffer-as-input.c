// Takes `CL_MEM_WRITE_ONLY` to mean that the host only writes the buffer.
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static float host[ITEMS];
static const size_t items = ITEMS;

static const char *SOURCE = "kernel void twice(global const float *in, global float *out) {"
                            "  out[get_global_id(0)] = 2 * in[get_global_id(0)];"
                            "}";

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_kernel kernel = new_kernel(SOURCE, "twice");

#ifdef FIXED
  cl_mem_flags flags = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
#else
  cl_mem_flags flags = CL_MEM_WRITE_ONLY | CL_MEM_COPY_HOST_PTR;
#endif
  cl_mem in = clCreateBuffer(context, flags, BYTES, host, NULL);
  cl_mem out = new_buffer(0, BYTES, NULL);
  CHECK(clSetKernelArg(kernel, 0, sizeof in, &in));
  CHECK(clSetKernelArg(kernel, 1, sizeof out, &out));
  // next line: write-only-buffer-as-input
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
  CHECK(clFinish(queue));
  CHECK(clReleaseMemObject(in));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
