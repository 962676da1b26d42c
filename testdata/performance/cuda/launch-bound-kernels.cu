// Launches a tiny kernel many times, where a graph would replay a hundred at once.
// sizes: 20000 (launches)
#include "harness.cuh"

static unsigned run(long size) {
  unsigned *data = zeros(4 * KIB);
  cudaStream_t stream = new_stream();
  start_clock();
#ifdef FIXED
  cudaGraph_t graph;
  cudaGraphExec_t replay;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < 100; i++) {
    count<<<4, 256, 0, stream>>>(data, 1);
  }
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&replay, graph, 0));
  for (long round = 0; round < size / 100; round++) {
    CHECK(cudaGraphLaunch(replay, stream));
  }
  CHECK(cudaGraphExecDestroy(replay));
  CHECK(cudaGraphDestroy(graph));
#else
  for (long round = 0; round < size; round++) {
    count<<<4, 256, 0, stream>>>(data, 1); // finding: launch-bound-kernels
  }
#endif
  stop_clock();
  CHECK(cudaStreamDestroy(stream));
  return checksum(data);
}
