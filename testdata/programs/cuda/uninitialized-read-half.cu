// Uploads half of an input, and takes the rest for zeros.
// options: --sanitize
#include "common.cuh"

int main() {
  unsigned *in, *out = zeros(4096), *host = numbers(4096, 1);
  CHECK(cudaMalloc(&in, 4096));
#ifdef FIXED
  CHECK(cudaMemset(in, 0, 4096));
#endif
  CHECK(cudaMemcpy(in, host, 2048, cudaMemcpyHostToDevice));
  add<<<4, 256>>>(in, out);
  // next line: uninitialized-read
  CHECK(cudaMemcpy(host, out, 4096, cudaMemcpyDeviceToHost));
}
