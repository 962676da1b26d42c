// Waits for a stream after each pair of kernels of about 20 µs.
// sizes: 2000 (rounds)
#include "harness.cuh"

static unsigned run(long size) {
  unsigned *in = zeros(MIB), *out = zeros(MIB);
  cudaStream_t stream = new_stream(cudaStreamNonBlocking);
  start_clock();
  for (long round = 0; round < size; round++) {
    stir<<<blocks(MIB), 256, 0, stream>>>(in, 300);
    add<<<blocks(MIB), 256, 0, stream>>>(in, out);
#ifndef FIXED
    CHECK(cudaStreamSynchronize(stream)); // finding: wait-between-launches
#endif
  }
  stop_clock();
  CHECK(cudaStreamDestroy(stream));
  CHECK(cudaFree(in));
  return checksum(out);
}
