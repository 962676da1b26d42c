// Blocks on each upload of a step's parameters, which lie ready in pinned memory.
// sizes: 3000 (steps)
#include "harness.cuh"

static unsigned run(long size) {
  unsigned *host = pinned(size * KIB, 1), *in = zeros(KIB), *out = zeros(KIB);
  start_clock();
  for (long round = 0; round < size; round++) {
#ifdef FIXED
    CHECK(cudaMemcpyAsync(in, host + round * 256, KIB, UP));
#else
    CHECK(cudaMemcpy(in, host + round * 256, KIB, UP)); // finding: blocking-write
#endif
    add<<<1, 256>>>(in, out);
  }
  stop_clock();
  CHECK(cudaFreeHost(host));
  CHECK(cudaFree(in));
  return checksum(out);
}
