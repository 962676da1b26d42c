// Uses stream-ordered memory on a stream that its allocation does not come before.
#include "common.cuh"

int main() {
  cudaStream_t first = new_stream(), second = new_stream();
  unsigned *data;
  CHECK(cudaMallocAsync(&data, 4096, first));
#ifdef FIXED
  CHECK(cudaStreamSynchronize(first));
#endif
  // next line: unordered-access
  CHECK(cudaMemsetAsync(data, 0, 4096, second));
  CHECK(cudaFreeAsync(data, second));
  CHECK(cudaDeviceSynchronize());
}
