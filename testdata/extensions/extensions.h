// What the programs for extensions share. `record.sh` turns them into traces.
#pragma once

#include "../programs/common.h"
#include <CL/cl_ext.h>

static inline void *extension(const char *name) {
  cl_platform_id platform;
  CHECK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
  void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
  check(function ? CL_SUCCESS : CL_INVALID_OPERATION, name);
  return function;
}

// Declares a variable with the function's name, type and address.
#define LOAD(name) name##_fn name = (name##_fn)extension(#name)
