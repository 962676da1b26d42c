// Waits for an event that it has already released.
#include "common.h"
#include <unistd.h>

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static float host[ITEMS];

int main(void) {
  // The fault can hang the driver as well as crash it.
  alarm(120);
  start();
  cl_command_queue queue = new_queue(0);
  cl_mem out = new_buffer(CL_MEM_COPY_HOST_PTR, BYTES, host);
  cl_event event;
  CHECK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, BYTES, host, 0, NULL, &event));
#ifndef FIXED
  CHECK(clReleaseEvent(event));
#endif
  // next line: use-after-release
  clWaitForEvents(1, &event);

#ifdef FIXED
  CHECK(clReleaseEvent(event));
#endif
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
