// Polls a stream in a tight loop.
// sizes: 100000 (steps)
#include "harness.cuh"

static unsigned run(long size) {
  unsigned *data = zeros(4 * MIB);
  start_clock();
  stir<<<blocks(4 * MIB), 256>>>(data, size);
#ifdef FIXED
  CHECK(cudaStreamSynchronize(0));
#else
  while (cudaStreamQuery(0) == cudaErrorNotReady) { // finding: busy-wait
  }
#endif
  stop_clock();
  return checksum(data);
}
