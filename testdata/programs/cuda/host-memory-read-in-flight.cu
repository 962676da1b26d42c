// Reads a download's destination before the wait.
// options: --sanitize
#include "common.cuh"

int main() {
  unsigned *data = zeros(1 << 20), *host = pinned(1 << 20, 0);
  cudaStream_t stream = new_stream();
  stir<<<1024, 256, 0, stream>>>(data, 1000);
  CHECK(cudaMemcpyAsync(host, data, 1 << 20, cudaMemcpyDeviceToHost, stream));
#ifdef FIXED
  CHECK(cudaStreamSynchronize(stream));
#endif
  // next line: host-memory-read-in-flight
  volatile unsigned first = host[5000];
  CHECK(cudaDeviceSynchronize());
  return first == 1;
}
