// Refills one staging array while its last upload may be unfinished.
#include "common.h"

enum { STEPS = 4, ITEMS = 1024, BYTES = ITEMS * sizeof(int) };
static int host[ITEMS];

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_mem in = new_buffer(CL_MEM_READ_ONLY, STEPS * BYTES, NULL);
  for (int step = 0; step < STEPS; step++) {
#ifdef FIXED
    CHECK(clFinish(queue));
#endif
    host[0] = step;
    // next line: host-memory-changed-in-flight
    CHECK(clEnqueueWriteBuffer(queue, in, CL_FALSE, step * BYTES, BYTES, host, 0, NULL, NULL));
  }
  CHECK(clFinish(queue));
  CHECK(clReleaseMemObject(in));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
