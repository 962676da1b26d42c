// One of four independent jobs has been left on the default stream.
// sizes: 30000 (steps)
#include "harness.cuh"

static unsigned run(long size) {
  cudaStream_t streams[4];
  unsigned *data[4];
  for (int i = 0; i < 4; i++) {
    streams[i] = new_stream();
    data[i] = zeros(8 * KIB);
  }
  start_clock();
  for (int round = 0; round < 60; round++) {
    for (int i = 1; i < 4; i++) {
      stir<<<8, 256, 0, streams[i]>>>(data[i], size);
    }
#ifdef FIXED
    stir<<<8, 256, 0, streams[0]>>>(data[0], size);
#else
    stir<<<8, 256>>>(data[0], size); // finding: default-stream-serialization
#endif
  }
  stop_clock();
  unsigned sum = 0;
  for (int i = 0; i < 4; i++) {
    sum += checksum(data[i]);
    CHECK(cudaStreamDestroy(streams[i]));
  }
  return sum;
}
