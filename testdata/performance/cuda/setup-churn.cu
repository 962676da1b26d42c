// Creates a cuBLAS handle for every call.
// sizes: 100 (calls)
// libraries: cublas
#include "harness.cuh"

#include <cublas_v2.h>

static unsigned run(long size) {
  unsigned *in = zeros(MIB), *out = zeros(MIB);
  cublasHandle_t handle;
  // The first call loads the library's kernels.
  cublasCreate(&handle);
  cublasScopy(handle, MIB / 4, (float *)in, 1, (float *)out, 1);
  start_clock();
  for (long round = 0; round < size; round++) {
#ifndef FIXED
    cublasDestroy(handle);
    cublasCreate(&handle); // finding: setup-churn
#endif
    count<<<blocks(MIB), 256>>>(in, 1);
    cublasScopy(handle, MIB / 4, (float *)in, 1, (float *)out, 1);
  }
  stop_clock();
  cublasDestroy(handle);
  CHECK(cudaFree(in));
  return checksum(out);
}
