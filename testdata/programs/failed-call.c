// Reads past the end of a buffer, and ignores the status.
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static float host[ITEMS];

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_mem out = new_buffer(CL_MEM_COPY_HOST_PTR, BYTES, host);

#ifdef FIXED
  cl_int status = clEnqueueReadBuffer(queue, out, CL_TRUE, 4, BYTES - 4, host, 0, NULL, NULL);
  CHECK(status);
#else
  // next line: failed-call
  clEnqueueReadBuffer(queue, out, CL_TRUE, 4, BYTES, host, 0, NULL, NULL);
#endif
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
