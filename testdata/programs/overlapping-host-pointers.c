// Wraps one array in two buffers, and writes through both.
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static float host[ITEMS];

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_mem whole = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, BYTES, host, NULL);

#ifdef FIXED
  cl_buffer_region half = {0, BYTES / 2};
  cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, NULL);
#else
  cl_mem part = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, BYTES / 2, host, NULL);
#endif
  float one = 1;
  CHECK(clEnqueueFillBuffer(queue, whole, &one, sizeof one, 0, BYTES, 0, NULL, NULL));
  // next line: overlapping-host-pointers
  CHECK(clEnqueueFillBuffer(queue, part, &one, sizeof one, 0, BYTES / 2, 0, NULL, NULL));
  CHECK(clFinish(queue));
  CHECK(clReleaseMemObject(part));
  CHECK(clReleaseMemObject(whole));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
