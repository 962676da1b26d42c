// Frees the source of a non-blocking upload at once.
#include "common.h"

enum { BYTES = 4096 };

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_mem in = new_buffer(CL_MEM_READ_ONLY, BYTES, NULL);
  char *host = calloc(BYTES, 1);
  // next line: host-memory-freed-in-flight
  CHECK(clEnqueueWriteBuffer(queue, in, CL_FALSE, 0, BYTES, host, 0, NULL, NULL));

#ifdef FIXED
  CHECK(clFinish(queue));
  free(host);
#else
  free(host);
  CHECK(clFinish(queue));
#endif
  CHECK(clReleaseMemObject(in));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
