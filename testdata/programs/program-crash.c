// Passes the -1 of a failed search as an index, which crashes the program on a CPU device.
#include "common.h"
#include <unistd.h>

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };
static const size_t one = 1;

static const char *SOURCE = "kernel void mark(global float *out, uint index) { out[index] = 1; }";

int main(void) {
  if (!open_device(CL_DEVICE_TYPE_CPU)) {
    check(CL_DEVICE_NOT_FOUND, "clGetDeviceIDs");
  }
  cl_command_queue queue = new_queue(0);
  cl_kernel kernel = new_kernel(SOURCE, "mark");
  cl_mem out = new_buffer(0, BYTES, NULL);
  CHECK(clSetKernelArg(kernel, 0, sizeof out, &out));

#ifdef FIXED
  cl_uint index = ITEMS - 1;
#else
  cl_uint index = -1;
#endif
  CHECK(clSetKernelArg(kernel, 1, sizeof index, &index));
  // next line: program-crash
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, NULL));
#ifndef FIXED
  // With no later call in progress, the finding is always at the launch.
  sleep(60);
#endif
  CHECK(clFinish(queue));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
