// What the recorder's test programs share. They run on the first GPU, else on any device.
#define _GNU_SOURCE 1
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition);                              \
      exit(99);                                                                                    \
    }                                                                                              \
  } while (0)
#define OK(call) CHECK((call) == CL_SUCCESS)

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

static inline void set_up(void) {
  cl_platform_id platforms[16];
  cl_uint count = 0;
  OK(clGetPlatformIDs(16, platforms, &count));
  for (cl_uint i = 0; !device && i < 2 * count; i++)
    clGetDeviceIDs(platforms[i % count], i < count ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_ALL, 1,
                   &device, NULL);
  CHECK(context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL));
  CHECK(queue = clCreateCommandQueue(context, device, 0, NULL));
}

static inline cl_mem new_buffer(size_t size) {
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, NULL);
  CHECK(buffer);
  return buffer;
}

static inline cl_program new_program(const char *options) {
  const char *source = "kernel void scale(global float *out, global const float *restrict in,\n"
                       "                  float factor) { // private-kernel-text\n"
                       "  out[get_global_id(0)] = factor * in[get_global_id(0)];\n"
                       "}\n";
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  OK(clBuildProgram(program, 0, NULL, options, NULL, NULL));
  return program;
}

static inline void set_arguments(cl_kernel kernel, cl_mem out, cl_mem in) {
  float factor = 2;
  OK(clSetKernelArg(kernel, 0, sizeof out, &out));
  OK(clSetKernelArg(kernel, 1, sizeof in, &in));
  OK(clSetKernelArg(kernel, 2, sizeof factor, &factor));
}
