// Sleeps after a non-blocking read, instead of waiting for it.
#include "common.h"
#include <unistd.h>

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
  usleep(200000);
#endif
  printf("%f\n", host[0]);
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
