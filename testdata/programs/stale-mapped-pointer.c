// Uploads from a staging buffer after unmapping it.
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_mem staging = new_buffer(CL_MEM_ALLOC_HOST_PTR, BYTES, NULL);
  cl_mem out = new_buffer(0, BYTES, NULL);
  cl_int status;
  float *mapped =
      clEnqueueMapBuffer(queue, staging, CL_TRUE, CL_MAP_WRITE, 0, BYTES, 0, NULL, NULL, &status);
  CHECK(status);
  memset(mapped, 0, BYTES);
#ifndef FIXED
  CHECK(clEnqueueUnmapMemObject(queue, staging, mapped, 0, NULL, NULL));
#endif
  // next line: stale-mapped-pointer
  CHECK(clEnqueueWriteBuffer(queue, out, CL_TRUE, 0, BYTES, mapped, 0, NULL, NULL));

#ifdef FIXED
  CHECK(clEnqueueUnmapMemObject(queue, staging, mapped, 0, NULL, NULL));
#endif
  CHECK(clFinish(queue));
  CHECK(clReleaseMemObject(staging));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
