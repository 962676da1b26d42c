// Waits for the stream inside one of its host functions.
// The runtime refuses its own calls there before the driver sees them, so this uses the driver's.
// libraries: cuda
#include "common.cuh"

#include <cuda.h>

static void report(void *stream) {
#ifndef FIXED
  // next line: blocking-call-in-callback
  cuStreamSynchronize((CUstream)stream);
#endif
  printf("%s\n", stream ? "done" : "no stream");
}

int main() {
  cudaStream_t stream = new_stream();
  count<<<4, 256, 0, stream>>>(zeros(4096), 1);
  CHECK(cudaLaunchHostFunc(stream, report, stream));
  CHECK(cudaStreamSynchronize(stream));
}
