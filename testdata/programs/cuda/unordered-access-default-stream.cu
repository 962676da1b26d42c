// Takes a plain `cudaMemcpy` to order a non-blocking stream.
#include "common.cuh"

int main() {
  unsigned *in = zeros(4096), *out = zeros(4096);
#ifdef FIXED
  cudaStream_t stream = new_stream();
#else
  cudaStream_t stream = new_stream(cudaStreamNonBlocking);
#endif
  CHECK(cudaMemcpy(in, numbers(4096, 1), 4096, cudaMemcpyHostToDevice));
  // next line: unordered-access
  add<<<4, 256, 0, stream>>>(in, out);
  CHECK(cudaDeviceSynchronize());
}
