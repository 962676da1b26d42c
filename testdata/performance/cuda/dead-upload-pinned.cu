// Uploads a default before the real batch, on a stream.
// sizes: 2 (MiB)
#include "harness.cuh"

static unsigned run(long size) {
  long bytes = size * MIB;
  unsigned *fallback = pinned(bytes, 1), *batch = pinned(bytes, 2);
  unsigned *in = zeros(bytes), *out = zeros(bytes);
  cudaStream_t stream = new_stream();
  start_clock();
  for (int round = 0; round < 300; round++) {
    batch[0] = round;
#ifndef FIXED
    CHECK(cudaMemcpyAsync(in, fallback, bytes, UP, stream)); // finding: dead-upload
#endif
    CHECK(cudaMemcpyAsync(in, batch, bytes, UP, stream));
    add<<<blocks(bytes), 256, 0, stream>>>(in, out);
    CHECK(cudaStreamSynchronize(stream));
  }
  stop_clock();
  CHECK(cudaStreamDestroy(stream));
  CHECK(cudaFreeHost(fallback));
  CHECK(cudaFreeHost(batch));
  CHECK(cudaFree(in));
  return checksum(out);
}
