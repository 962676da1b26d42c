// Uploads batches from pageable memory, where `Async` gains nothing.
// sizes: 16 (MiB)
#include "harness.cuh"

static unsigned run(long size) {
  long bytes = size * MIB;
#ifdef FIXED
  unsigned *host = pinned(bytes, 1);
#else
  unsigned *host = numbers(bytes, 1);
#endif
  unsigned *in = zeros(bytes), *out = zeros(bytes);
  cudaStream_t stream = new_stream();
  start_clock();
  for (int round = 0; round < 30; round++) {
    host[0] = round;
    CHECK(cudaMemcpyAsync(in, host, bytes, UP, stream)); // finding: unpinned-transfer
    add<<<blocks(bytes), 256, 0, stream>>>(in, out);
    CHECK(cudaStreamSynchronize(stream));
  }
  stop_clock();
#ifdef FIXED
  CHECK(cudaFreeHost(host));
#else
  free(host);
#endif
  CHECK(cudaStreamDestroy(stream));
  CHECK(cudaFree(in));
  return checksum(out);
}
