// Uploads pinned memory on one stream while a download fills it on another.
#include "common.cuh"

int main() {
  unsigned *first = zeros(4096), *second = zeros(4096), *host = pinned(4096, 0);
  cudaStream_t down = new_stream(), up = new_stream();
  CHECK(cudaMemcpyAsync(host, first, 4096, cudaMemcpyDeviceToHost, down));
#ifdef FIXED
  CHECK(cudaStreamSynchronize(down));
#endif
  // next line: host-memory-reused-in-flight
  CHECK(cudaMemcpyAsync(second, host, 4096, cudaMemcpyHostToDevice, up));
  CHECK(cudaDeviceSynchronize());
}
