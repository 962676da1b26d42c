// Frees shared virtual memory right after launching a kernel on it.
#include "common.h"
#include <unistd.h>

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static const size_t items = ITEMS;

static const char *SOURCE = "kernel void count(global float *out) {"
                            "  out[get_global_id(0)] = get_global_id(0);"
                            "}";

int main(void) {
  // The fault can hang the driver as well as crash it.
  alarm(120);
  start();
  cl_command_queue queue = new_queue(0);
  cl_kernel kernel = new_kernel(SOURCE, "count");
  void *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
  CHECK(clSetKernelArgSVMPointer(kernel, 0, shared));
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));

#ifdef FIXED
  CHECK(clFinish(queue));
#endif
  // next line: svm-freed-in-use
  clSVMFree(context, shared);
  CHECK(clFinish(queue));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
