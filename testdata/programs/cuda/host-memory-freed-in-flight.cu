// Frees registered memory while its upload is pending.
#include "common.cuh"

int main() {
  unsigned *data = zeros(4096), *host = numbers(4096, 1);
  cudaStream_t stream = new_stream();
  CHECK(cudaHostRegister(host, 4096, 0));
  // next line: host-memory-freed-in-flight
  CHECK(cudaMemcpyAsync(data, host, 4096, cudaMemcpyHostToDevice, stream));
#ifdef FIXED
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaHostUnregister(host));
#endif
  free(host);
  CHECK(cudaDeviceSynchronize());
}
