// Clears each stream's counter on the default stream, between the streams' kernels.
// sizes: 40000 (steps)
#include "harness.cuh"

static unsigned run(long size) {
  cudaStream_t streams[4];
  unsigned *data[4], *counters[4];
  for (int i = 0; i < 4; i++) {
    streams[i] = new_stream();
    data[i] = zeros(16 * KIB);
    counters[i] = zeros(KIB);
  }
  start_clock();
  for (int round = 0; round < 80; round++) {
    int i = round % 4;
#ifdef FIXED
    CHECK(cudaMemsetAsync(counters[i], 0, KIB, streams[i]));
#else
    CHECK(cudaMemset(counters[i], 0, KIB)); // finding: default-stream-serialization
#endif
    count<<<1, 256, 0, streams[i]>>>(counters[i], 1);
    stir<<<16, 256, 0, streams[i]>>>(data[i], size);
  }
  stop_clock();
  unsigned sum = 0;
  for (int i = 0; i < 4; i++) {
    sum += checksum(data[i]) + checksum(counters[i]);
    CHECK(cudaStreamDestroy(streams[i]));
  }
  return sum;
}
