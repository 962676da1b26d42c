// Lets heat spread through a plate, and prints the temperature near its centre.
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <stdio.h>
#include <time.h>

enum { SIDE = 512, CELLS = SIDE * SIDE, BYTES = CELLS * sizeof(float), STEPS = 200 };

static const char *source =
    "kernel void spread(global const float *k, global const float *t, global float *next) {\n"
    "  int i = get_global_id(0), n = get_global_size(0);\n"
    "  float around = t[(i + 1) % n] + t[(i + n - 1) % n]\n"
    "               + t[(i + 512) % n] + t[(i + n - 512) % n];\n"
    "  next[i] = t[i] + k[i] * (around - 4 * t[i]);\n"
    "}\n";

static float material[CELLS], plate[CELLS];

static void simulate(cl_command_queue queue, cl_kernel spread, cl_mem k, cl_mem t, cl_mem next) {
  size_t cells = CELLS;
  for (int step = 0; step < STEPS; step++) {
    clEnqueueWriteBuffer(queue, k, CL_TRUE, 0, BYTES, material, 0, NULL, NULL);
    clEnqueueWriteBuffer(queue, t, CL_TRUE, 0, BYTES, plate, 0, NULL, NULL);
    cl_event done;
    clEnqueueNDRangeKernel(queue, spread, 1, NULL, &cells, NULL, 0, NULL, &done);
    clEnqueueReadBuffer(queue, next, CL_TRUE, 0, BYTES, plate, 0, NULL, NULL);
  }
}

static double milliseconds(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static cl_device_id find_device(cl_device_type type) {
  cl_platform_id platforms[8] = {0};
  cl_device_id device = NULL;
  clGetPlatformIDs(8, platforms, NULL);
  for (int i = 0; i < 8 && platforms[i] && !device; i++) {
    clGetDeviceIDs(platforms[i], type, 1, &device, NULL);
  }
  return device;
}

int main(void) {
  for (int i = 0; i < CELLS; i++) {
    material[i] = 0.1f + 0.01f * (i % 11);
    plate[i] = i % 997 < 100 ? 100 : 20;
  }
  cl_device_id device = find_device(CL_DEVICE_TYPE_GPU);
  if (!device && !(device = find_device(CL_DEVICE_TYPE_ALL))) {
    fputs("no OpenCL device\n", stderr);
    return 1;
  }
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 1, &device, NULL, NULL, NULL);
  cl_kernel spread = clCreateKernel(program, "spread", NULL);
  cl_mem buffers[3];
  for (int i = 0; i < 3; i++) {
    buffers[i] = clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, NULL);
    clSetKernelArg(spread, i, sizeof(cl_mem), &buffers[i]);
  }

  double start = milliseconds();
  simulate(queue, spread, buffers[0], buffers[1], buffers[2]);
  printf("%.3f degrees, in %.0f ms\n", plate[CELLS / 2], milliseconds() - start);

  for (int i = 0; i < 3; i++) {
    clReleaseMemObject(buffers[i]);
  }
  clReleaseKernel(spread);
  clReleaseProgram(program);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
}
