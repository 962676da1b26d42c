// Frees stream-ordered memory on one stream while a kernel uses it on another.
#include "common.cuh"

int main() {
  cudaStream_t first = new_stream(), second = new_stream();
  unsigned *data;
  CHECK(cudaMallocAsync(&data, 4096, first));
  CHECK(cudaMemsetAsync(data, 0, 4096, first));
  CHECK(cudaStreamSynchronize(first));
  stir<<<4, 256, 0, second>>>(data, 1000);
#ifdef FIXED
  CHECK(cudaFreeAsync(data, second));
#else
  // next line: svm-freed-in-use
  CHECK(cudaFreeAsync(data, first));
#endif
  CHECK(cudaDeviceSynchronize());
}
