// Stands in front of the loader, and fails as NVIDIA's driver does for some programs: a build
// with argument information, and the link of what was compiled with it.
#include "setup.h"
#include <dlfcn.h>

#define NEXT(function) ((typeof(&function))dlsym(RTLD_NEXT, #function))
typedef void(CL_CALLBACK *Notify)(cl_program, void *);

static int asks_for_information(const char *options) {
  return options && strstr(options, "-cl-kernel-arg-info");
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, Notify notify, void *data) {
  if (asks_for_information(options))
    return CL_BUILD_PROGRAM_FAILURE;
  return NEXT(clBuildProgram)(program, count, devices, options, notify, data);
}

cl_int clCompileProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                        const char *options, cl_uint header_count, const cl_program *headers,
                        const char **names, Notify notify, void *data) {
  CHECK(!asks_for_information(options));
  return NEXT(clCompileProgram)(program, count, devices, options, header_count, headers, names,
                                notify, data);
}
