// Downloads an input that no kernel writes, in every round.
// sizes: 8 (MiB)
#include "harness.cuh"

static unsigned run(long size) {
  long bytes = size * MIB;
  unsigned *host = numbers(bytes, 1), *in = zeros(bytes), *out = zeros(bytes);
  CHECK(cudaMemcpy(in, host, bytes, UP));
  stir<<<blocks(bytes), 256>>>(in, 3);
  CHECK(cudaMemcpy(host, in, bytes, DOWN));
  start_clock();
  for (int round = 0; round < 30; round++) {
    add<<<blocks(bytes), 256>>>(in, out);
#ifndef FIXED
    CHECK(cudaMemcpy(host, in, bytes, DOWN)); // finding: repeated-readback
#endif
  }
  stop_clock();
  free(host);
  CHECK(cudaFree(in));
  return checksum(out);
}
