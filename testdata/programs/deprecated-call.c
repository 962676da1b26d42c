// Creates its queue with the function of OpenCL 1.2.
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "common.h"

int main(void) {
  start();
#ifdef FIXED
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
#else
  // next line: deprecated-call
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
#endif
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
