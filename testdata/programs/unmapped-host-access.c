// Sets a boundary value straight in the array that a buffer lives in.
// options: --sanitize
#include "common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static _Alignas(4096) float host[ITEMS];
static const size_t items = ITEMS;

static const char *SOURCE = "kernel void bump(global float *data) { data[get_global_id(0)]++; }";

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_kernel kernel = new_kernel(SOURCE, "bump");
  cl_mem data = new_buffer(CL_MEM_USE_HOST_PTR, BYTES, host);
  CHECK(clSetKernelArg(kernel, 0, sizeof data, &data));
  for (int step = 0; step < 40; step += 10) {
#ifdef FIXED
    float *mapped =
        clEnqueueMapBuffer(queue, data, CL_TRUE, CL_MAP_WRITE, 0, BYTES, 0, NULL, NULL, NULL);
    mapped[0] = step;
    CHECK(clEnqueueUnmapMemObject(queue, data, mapped, 0, NULL, NULL));
#else
    host[0] = step;
#endif
    // next line: unmapped-host-access
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
    CHECK(clFinish(queue));
  }
  CHECK(clReleaseMemObject(data));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
