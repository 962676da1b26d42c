// Waits for a queue inside an event's callback.
#include "common.h"
#include <stdatomic.h>

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static float host[ITEMS];

static atomic_int called;

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *other) {
  (void)event;
  CHECK(status);
#ifdef FIXED
  CHECK(clFlush(other));
#else
  // next line: blocking-call-in-callback
  CHECK(clFinish(other));
#endif
  called = 1;
}

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_command_queue other = new_queue(0);
  cl_mem out = new_buffer(CL_MEM_COPY_HOST_PTR, BYTES, host);
  cl_event event;
  CHECK(clEnqueueReadBuffer(queue, out, CL_FALSE, 0, BYTES, host, 0, NULL, &event));
  CHECK(clSetEventCallback(event, CL_COMPLETE, on_complete, other));
  CHECK(clFlush(queue));
  while (!called) {
  }
  CHECK(clFinish(queue));
  CHECK(clReleaseEvent(event));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseCommandQueue(other));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
