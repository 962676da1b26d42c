// Copies to and from unified shared memory, marked as in hashes.c.
#include "setup.h"
#include <CL/cl_ext.h>

enum { SIZE = 4096 };
static char a[SIZE], b[SIZE], host[SIZE];

#define LOAD(name) name##_fn name = clGetExtensionFunctionAddressForPlatform(platform, #name)
#define COPY(blocks, to, from) OK(clEnqueueMemcpyINTEL(queue, blocks, to, from, SIZE, 0, 0, 0))
#define LAUNCH() OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL))

int main(void) {
  for (int i = 0; i < SIZE; i++)
    a[i] = (char)(1 + i % 251), b[i] = (char)(i % 19);
  set_up();
  cl_platform_id platform;
  OK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
  LOAD(clHostMemAllocINTEL);
  LOAD(clDeviceMemAllocINTEL);
  LOAD(clSetKernelArgMemPointerINTEL);
  LOAD(clEnqueueMemcpyINTEL);
  LOAD(clEnqueueMemFillINTEL);
  char *pinned = clHostMemAllocINTEL(context, NULL, SIZE, 0, NULL);
  char *first = clDeviceMemAllocINTEL(context, device, NULL, SIZE, 0, NULL);
  char *second = clDeviceMemAllocINTEL(context, device, NULL, SIZE, 0, NULL);
  memcpy(pinned, b, SIZE);
  size_t items = 16;
  float factor = 2;
  cl_kernel kernel = clCreateKernel(new_program(NULL), "scale", NULL);
  OK(clSetKernelArgMemPointerINTEL(kernel, 0, second));
  OK(clSetKernelArgMemPointerINTEL(kernel, 1, first));
  OK(clSetKernelArg(kernel, 2, sizeof factor, &factor));

  COPY(CL_FALSE, first, pinned); // hash: b
  COPY(CL_FALSE, second, first); // hash: none
  COPY(CL_FALSE, host, second);  // hash: b
  COPY(CL_FALSE, first, a);      // hash: a
  COPY(CL_TRUE, pinned, first);  // hash: a

  // A kernel can write pinned memory, and not the program's own.
  LAUNCH();
  COPY(CL_FALSE, first, pinned); // hash: none
  COPY(CL_FALSE, first, a);      // hash: a
  OK(clFinish(queue));
  COPY(CL_FALSE, pinned, first); // hash: none
  COPY(CL_FALSE, host, first);   // hash: a, before: b
  LAUNCH();
  OK(clFinish(queue));

  OK(clEnqueueMemFillINTEL(queue, pinned, &factor, sizeof factor, SIZE, 0, NULL, NULL));
  COPY(CL_FALSE, first, pinned); // hash: none
  OK(clFinish(queue));
  COPY(CL_FALSE, first, pinned); // hash: filled uniform
  OK(clFinish(queue));

  // From here on it can write the program's own memory too.
  OK(clSetKernelArgMemPointerINTEL(kernel, 0, host));
  LAUNCH();
  COPY(CL_FALSE, first, b); // hash: none
  COPY(CL_TRUE, first, b);  // hash: b
  return 0;
}
