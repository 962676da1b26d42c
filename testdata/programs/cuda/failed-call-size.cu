// Copies more bytes than were allocated.
#include "common.cuh"

int main() {
  unsigned *host = numbers(4096, 1);
#ifdef FIXED
  unsigned *data = zeros(1024 * sizeof *data);
#else
  unsigned *data = zeros(1024);
#endif
  // next line: failed-call
  cudaMemcpy(data, host, 4096, cudaMemcpyHostToDevice);
  CHECK(cudaDeviceSynchronize());
}
