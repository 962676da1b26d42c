// Set-up that the example programs share. Each is built twice: as it is, and with -DFIXED.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A macro, so that a call's site is the line that it is written on.
#define CHECK(call) check((call), #call)

static cl_device_id device;
static cl_context context;

static inline void check(cl_int status, const char *call) {
  if (status != CL_SUCCESS) {
    fprintf(stderr, "%s failed with %d\n", call, status);
    exit(3);
  }
}

// Takes the first device of this type on any platform.
static inline int open_device(cl_device_type type) {
  cl_platform_id platforms[16];
  cl_uint count = 0;
  CHECK(clGetPlatformIDs(16, platforms, &count));
  for (cl_uint i = 0; i < count && i < 16; i++) {
    if (clGetDeviceIDs(platforms[i], type, 1, &device, NULL) == CL_SUCCESS) {
      cl_int status;
      context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
      CHECK(status);
      return 1;
    }
  }
  return 0;
}

// Prefers a GPU.
static inline void start(void) {
  if (!open_device(CL_DEVICE_TYPE_GPU) && !open_device(CL_DEVICE_TYPE_ALL)) {
    check(CL_DEVICE_NOT_FOUND, "clGetDeviceIDs");
  }
}

static inline cl_command_queue new_queue(cl_command_queue_properties flags) {
  cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, flags, 0};
  cl_int status;
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, properties, &status);
  CHECK(status);
  return queue;
}

static inline cl_mem new_buffer(cl_mem_flags flags, size_t size, void *host) {
  cl_int status;
  cl_mem buffer = clCreateBuffer(context, flags, size, host, &status);
  CHECK(status);
  return buffer;
}

// The kernel keeps its program alive.
static inline cl_kernel new_kernel(const char *source, const char *name) {
  cl_int status;
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
  CHECK(status);
  CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, name, &status);
  CHECK(status);
  CHECK(clReleaseProgram(program));
  return kernel;
}
