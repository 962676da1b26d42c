// Two owners release one buffer, which only one has a reference to.
#include "common.h"
#include <unistd.h>

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };

int main(void) {
  // The fault can hang the driver as well as crash it.
  alarm(120);
  start();
  cl_command_queue queue = new_queue(0);
  cl_mem out = new_buffer(0, BYTES, NULL);
  cl_mem borrowed = out;

#ifdef FIXED
  CHECK(clRetainMemObject(borrowed));
#endif
  CHECK(clReleaseMemObject(out));
  // next line: excess-release
  clReleaseMemObject(borrowed);
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
