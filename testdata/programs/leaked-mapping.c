// Releases a buffer that is still mapped.
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static float host[ITEMS];

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_mem out = new_buffer(CL_MEM_COPY_HOST_PTR, BYTES, host);
  cl_int status;
  float *mapped =
      clEnqueueMapBuffer(queue, out, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, NULL, NULL, &status);
  CHECK(status);
  printf("%f\n", mapped[0]);

#ifdef FIXED
  CHECK(clEnqueueUnmapMemObject(queue, out, mapped, 0, NULL, NULL));
#endif
  // next line: leaked-mapping
  CHECK(clReleaseMemObject(out));
  CHECK(clFinish(queue));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
