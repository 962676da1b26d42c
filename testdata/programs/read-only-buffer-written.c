// Takes `CL_MEM_READ_ONLY` to mean that the host only reads the buffer.
// options: --sanitize
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static float host[ITEMS];
static const size_t items = ITEMS;

static const char *SOURCE = "kernel void bump(global float *data) { data[get_global_id(0)]++; }";

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_kernel kernel = new_kernel(SOURCE, "bump");
#ifdef FIXED
  cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
#else
  cl_mem_flags flags = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
#endif
  cl_mem data = clCreateBuffer(context, flags, BYTES, host, NULL);
  CHECK(clSetKernelArg(kernel, 0, sizeof data, &data));
  // next line: read-only-buffer-written
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
  CHECK(clFinish(queue));
  CHECK(clReleaseMemObject(data));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
