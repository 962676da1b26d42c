// Uses the result of a non-blocking read without waiting for it.
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static float host[ITEMS];

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_mem out = new_buffer(CL_MEM_COPY_HOST_PTR, BYTES, host);
  // next line: unawaited-read
  CHECK(clEnqueueReadBuffer(queue, out, CL_FALSE, 0, BYTES, host, 0, NULL, NULL));

#ifdef FIXED
  CHECK(clFinish(queue));
#else
  CHECK(clFlush(queue));
#endif
  printf("%f\n", host[0]);
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
