// Sets up a context, a queue and a program for every job.
// sizes: 10 14 (jobs)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  cl_uint sum = 0, values[256];
  cl_context own = NULL;
  cl_command_queue line = NULL;
  cl_kernel kernel = NULL;
  start_clock();
  for (long job = 0; job < size; job++) {
    if (!own) {
      own = made(clCreateContext(NULL, 1, &device, NULL, NULL, NULL)); // finding: setup-churn
      line = made(clCreateCommandQueueWithProperties(own, device, NULL, NULL));
      cl_program code = made(clCreateProgramWithSource(own, 1, &SOURCE, NULL, NULL));
      CHECK(clBuildProgram(code, 1, &device, "", NULL, NULL));
      kernel = made(clCreateKernel(code, "count", NULL));
      CHECK(clReleaseProgram(code));
    }
    fill(values, sizeof values, job);
    cl_mem data = made(clCreateBuffer(own, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL));
    bind(kernel, data, 1);
    LAUNCH(line, kernel, 256, 256);
    READ(line, data, CL_TRUE, sizeof values, values);
    sum += values[1];
    release(data);
#ifdef FIXED
    if (job + 1 < size)
      continue;
#endif
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseCommandQueue(line));
    CHECK(clReleaseContext(own));
    own = NULL;
  }
  stop_clock();
  return sum;
}
