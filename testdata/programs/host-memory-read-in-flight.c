// Uses a result before the wait for its download.
// only compiled: it needs NVIDIA's driver
// options: --sanitize
#include "common.h"

enum { BYTES = 1 << 16 };

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_mem out = new_buffer(0, BYTES, NULL);
  CHECK(clEnqueueFillBuffer(queue, out, &(float){1}, sizeof(float), 0, BYTES, 0, NULL, NULL));
  cl_mem staging = new_buffer(CL_MEM_ALLOC_HOST_PTR, BYTES, NULL);
  float *pinned =
      clEnqueueMapBuffer(queue, staging, CL_TRUE, CL_MAP_WRITE, 0, BYTES, 0, NULL, NULL, NULL);

  CHECK(clEnqueueReadBuffer(queue, out, CL_FALSE, 0, BYTES, pinned, 0, NULL, NULL));
#ifdef FIXED
  CHECK(clFinish(queue));
  float first = pinned[0];
#else
  // next line: host-memory-read-in-flight
  float first = pinned[0];
  CHECK(clFinish(queue));
#endif
  printf("%g\n", first);

  CHECK(clEnqueueUnmapMemObject(queue, staging, pinned, 0, NULL, NULL));
  CHECK(clFinish(queue));
  CHECK(clReleaseMemObject(staging));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
