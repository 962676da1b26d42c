// Reads a buffer that the host has promised only to write.
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static float host[ITEMS];

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
#ifdef FIXED
  cl_mem_flags flags = CL_MEM_HOST_READ_ONLY | CL_MEM_COPY_HOST_PTR;
#else
  cl_mem_flags flags = CL_MEM_HOST_WRITE_ONLY | CL_MEM_COPY_HOST_PTR;
#endif
  cl_mem out = clCreateBuffer(context, flags, BYTES, host, NULL);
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
