// Plans the same FFT for every frame.
// sizes: 60 (frames)
// libraries: cufft
#include "harness.cuh"

#include <cufft.h>

static unsigned run(long size) {
  unsigned *data = zeros(2 * MIB);
  cufftComplex *values = (cufftComplex *)data;
  cufftHandle plan;
  // The first plan loads the library's kernels.
  cufftPlan2d(&plan, 512, 512, CUFFT_C2C);
  cufftExecC2C(plan, values, values, CUFFT_FORWARD);
  start_clock();
  for (long round = 0; round < size; round++) {
#ifndef FIXED
    cufftDestroy(plan);
    cufftPlan2d(&plan, 512, 512, CUFFT_C2C); // finding: setup-churn
#endif
    cufftExecC2C(plan, values, values, CUFFT_FORWARD);
  }
  stop_clock();
  cufftDestroy(plan);
  return checksum(data);
}
