// Reads past the end of a buffer, and ignores the status.
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static float host[ITEMS];

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_mem out = new_buffer(CL_MEM_COPY_HOST_PTR, BYTES, host);

#ifdef FIXED
  size_t offset = 0;
#else
  size_t offset = sizeof(float);
#endif
  // next line: failed-call
  clEnqueueReadBuffer(queue, out, CL_TRUE, offset, BYTES, host, 0, NULL, NULL);
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
