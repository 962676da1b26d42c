// Ships the build options of a debugging session.
// sizes: 2000 20000 (steps)
// devices: gpu
#include "harness.h"

static cl_uint run(long size) {
#ifdef FIXED
  const char *options = "-DRELEASE";
#else
  const char *options = "-cl-opt-disable";
#endif
  cl_program own = made(clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL));
  CHECK(clBuildProgram(own, 1, &device, options, NULL, NULL)); // finding: unoptimized-build
  cl_kernel kernel = made(clCreateKernel(own, "stir", NULL));
  cl_mem data = zeros(4 * MIB);
  bind(kernel, data, size);
  start_clock();
  for (int round = 0; round < 10; round++) {
    LAUNCH(queue, kernel, MIB, 256);
  }
  CHECK(clFinish(queue));
  stop_clock();
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseProgram(own));
  return checksum(data);
}
