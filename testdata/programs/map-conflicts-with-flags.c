// Reads a buffer that the host has promised only to write.
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static float host[ITEMS];

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
#ifdef FIXED
  cl_mem_flags access = CL_MEM_HOST_READ_ONLY;
#else
  cl_mem_flags access = CL_MEM_HOST_WRITE_ONLY;
#endif
  cl_mem out = new_buffer(access | CL_MEM_COPY_HOST_PTR, BYTES, host);
  // next line: map-conflicts-with-flags
  void *mapped = clEnqueueMapBuffer(queue, out, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, 0, 0, 0);
  if (mapped) {
    CHECK(clEnqueueUnmapMemObject(queue, out, mapped, 0, NULL, NULL));
  }
  CHECK(clFinish(queue));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
