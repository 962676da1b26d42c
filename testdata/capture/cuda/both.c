// Makes one mistake in OpenCL and one in CUDA.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include "driver.h"

int main(void) {
  void *context, *data;
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuMemAlloc_v2(&data, 64);
  clFinish(NULL); // finding: failed-call
  cuMemFree_v2(data);
  cuMemFree_v2(data); // finding: excess-release
}
