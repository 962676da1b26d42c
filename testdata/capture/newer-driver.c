// Stands in front of the loader, and makes PoCL look like Intel's runtime: it offers unified shared
// memory, on top of SVM, and the signatures of version 0.9.5 of command buffers. With -DOLD_CALLS
// it only claims that version.
#include "setup.h"
#include <CL/cl_ext.h>
#include <dlfcn.h>

#define NEXT(function) ((typeof(&function))dlsym(RTLD_NEXT, #function))

static void *host_alloc(cl_context in, void *properties, size_t size, cl_uint alignment,
                        cl_int *status) {
  CHECK(!properties);
  if (status)
    *status = CL_SUCCESS;
  return clSVMAlloc(in, CL_MEM_READ_WRITE, size, alignment);
}

static void *device_alloc(cl_context in, cl_device_id on, void *properties, size_t size,
                          cl_uint alignment, cl_int *status) {
  CHECK(on);
  return host_alloc(in, properties, size, alignment, status);
}

static cl_int free_memory(cl_context in, void *memory) {
  clSVMFree(in, memory);
  return CL_SUCCESS;
}

// Each takes the arguments of the longest, and passes them on without the third.
typedef cl_int (*Command)(long, long, long, long, long, long, long, long, long, long, long);
#define WITHOUT_PROPERTIES(name)                                                                   \
  static Command real_##name;                                                                      \
  static cl_int name(long a, long b, long properties, long c, long d, long e, long f, long g,      \
                     long h, long i, long j, long k) {                                             \
    CHECK(!properties);                                                                            \
    return real_##name(a, b, c, d, e, f, g, h, i, j, k);                                           \
  }
WITHOUT_PROPERTIES(fill)
WITHOUT_PROPERTIES(copy)
WITHOUT_PROPERTIES(barrier)

void *clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) {
  void *real = NEXT(clGetExtensionFunctionAddressForPlatform)(platform, name);
#define OFFER(wanted, function)                                                                    \
  if (strcmp(name, wanted) == 0)                                                                   \
  return function
  OFFER("clHostMemAllocINTEL", host_alloc);
  OFFER("clDeviceMemAllocINTEL", device_alloc);
  OFFER("clMemBlockingFreeINTEL", free_memory);
  OFFER("clSetKernelArgMemPointerINTEL", NEXT(clSetKernelArgSVMPointer));
  OFFER("clEnqueueMemcpyINTEL", NEXT(clEnqueueSVMMemcpy));
  OFFER("clEnqueueMemFillINTEL", NEXT(clEnqueueSVMMemFill));
#ifdef OLD_CALLS
  return real;
#endif
  OFFER("clCommandFillBufferKHR", (real_fill = real, fill));
  OFFER("clCommandCopyBufferKHR", (real_copy = real, copy));
  OFFER("clCommandBarrierWithWaitListKHR", (real_barrier = real, barrier));
  return real;
}

cl_int clGetDeviceInfo(cl_device_id of, cl_device_info name, size_t size, void *answer,
                       size_t *length) {
  cl_int status = NEXT(clGetDeviceInfo)(of, name, size, answer, length);
  cl_name_version *extensions = name == CL_DEVICE_EXTENSIONS_WITH_VERSION ? answer : NULL;
  for (size_t i = 0; extensions && i < size / sizeof *extensions; i++)
    if (strcmp(extensions[i].name, "cl_khr_command_buffer") == 0)
      extensions[i].version = CL_MAKE_VERSION(0, 9, 5);
  return status;
}
