// Copies from device memory on one queue while a kernel fills it on another.
#include "extensions.h"

enum { ITEMS = 1 << 20, BYTES = ITEMS * sizeof(int) };
static int host[ITEMS];
static const size_t items = ITEMS;

static const char *SOURCE = "kernel void count(global int *out) {"
                            "  out[get_global_id(0)] = get_global_id(0);"
                            "}";

int main(void) {
  start();
  LOAD(clDeviceMemAllocINTEL);
  LOAD(clSetKernelArgMemPointerINTEL);
  LOAD(clEnqueueMemcpyINTEL);
  LOAD(clMemBlockingFreeINTEL);
  cl_command_queue queue = new_queue(0);
  cl_command_queue other = new_queue(0);
  cl_kernel kernel = new_kernel(SOURCE, "count");
  void *out = clDeviceMemAllocINTEL(context, device, NULL, BYTES, 0, NULL);
  CHECK(clSetKernelArgMemPointerINTEL(kernel, 0, out));
  cl_event event;
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event));
  CHECK(clFlush(queue));

#ifdef FIXED
  const cl_event *after = &event;
#else
  const cl_event *after = NULL;
#endif
  // next line: unordered-access
  CHECK(clEnqueueMemcpyINTEL(other, CL_TRUE, host, out, BYTES, after != NULL, after, NULL));
  CHECK(clFinish(queue));
  CHECK(clReleaseEvent(event));
  CHECK(clMemBlockingFreeINTEL(context, out));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(other));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
