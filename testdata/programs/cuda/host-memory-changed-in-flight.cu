// Refills a pinned batch while its upload is pending. A pageable one may be refilled at once.
#include "common.cuh"

int main() {
  unsigned *in = zeros(4096), *out = zeros(4096);
#ifdef FIXED
  unsigned *batch = numbers(4096, 1);
#else
  unsigned *batch = pinned(4096, 1);
#endif
  cudaStream_t stream = new_stream();
  // next line: host-memory-changed-in-flight
  CHECK(cudaMemcpyAsync(in, batch, 4096, cudaMemcpyHostToDevice, stream));
  add<<<4, 256, 0, stream>>>(in, out);
  fill(batch, 4096, 2);
  CHECK(cudaStreamSynchronize(stream));
}
