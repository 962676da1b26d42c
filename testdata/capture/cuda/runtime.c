// A stand-in for cudart, which finds the driver's functions as that does. -DVERSION is CUDA's, and
// -DFLAGS=2 asks for the per-thread default stream.
#include "driver.h"

#include <dlfcn.h>

#ifndef FLAGS
#define FLAGS 0
#endif

typedef int (*Function)();
static void *context;

// A static runtime's inner functions have such names.
static Function libcudart_static_find(const char *name) {
  Function first = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"), get, found;
  first("cuGetProcAddress", &get, VERSION, 0L, NULL);
  get(name, &found, VERSION, (long)FLAGS, NULL);
  return found;
}
#define DRIVER(name) libcudart_static_find(#name)

int cudaSetDevice(int device) {
  DRIVER(cuDevicePrimaryCtxRetain)(&context, device);
  return DRIVER(cuCtxSetCurrent)(context);
}

int cudaMalloc(void *address, size_t size) { return DRIVER(cuMemAlloc)(address, size); }
int cudaFree(void *address) { return DRIVER(cuMemFree)(address); }
int cudaMemcpy(void *to, void *from, size_t size) { return DRIVER(cuMemcpy)(to, from, size); }
int cudaMemset(void *to, size_t size) { return DRIVER(cuMemsetD8)(to, size); }

int cudaDeviceSynchronize(void) {
  return DRIVER(cuCtxSynchronize)(VERSION < 13000 ? (void *)0xBAD : context);
}

// Like CUDA 12's, it refuses a block that is too large without a call of the driver.
int cudaLaunchKernel(const char *name, unsigned threads, void **parameters) {
  void (**tool)(void *) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "stand_in_runtime_tool");
  int status = 9;
  unsigned arguments[14] = {[2] = 1, 1, 1, threads, 1, 1};
  const void *data[9] = {[2] = arguments, &status, name, context}, *function;
  (*tool)(data);
  if (threads <= 1024) {
    DRIVER(cuModuleGetFunction)(&function, NULL, name);
    status = DRIVER(cuLaunchKernel)(function, 1, 1, 1, threads, 1, 1, 0, NULL, parameters, NULL);
  }
  data[0] = (void *)1;
  (*tool)(data);
  return status;
}
