// Uploads host memory that a read on another queue is still filling.
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static float host[ITEMS];

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_command_queue other = new_queue(0);
  cl_mem in = new_buffer(CL_MEM_COPY_HOST_PTR, BYTES, host);
  cl_mem out = new_buffer(0, BYTES, NULL);

#ifdef FIXED
  CHECK(clEnqueueReadBuffer(queue, in, CL_TRUE, 0, BYTES, host, 0, NULL, NULL));
#else
  CHECK(clEnqueueReadBuffer(queue, in, CL_FALSE, 0, BYTES, host, 0, NULL, NULL));
#endif
  // next line: host-memory-reused-in-flight
  CHECK(clEnqueueWriteBuffer(other, out, CL_TRUE, 0, BYTES, host, 0, NULL, NULL));
  CHECK(clFinish(queue));
  CHECK(clReleaseMemObject(in));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseCommandQueue(other));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
