// Downloads on one stream what a kernel writes on another.
#include "common.cuh"

int main() {
  unsigned *data = zeros(4096), *host = pinned(4096, 0);
  cudaStream_t compute = new_stream(), copy = new_stream();
  cudaEvent_t done;
  CHECK(cudaEventCreate(&done));
  stir<<<4, 256, 0, compute>>>(data, 1000);
  CHECK(cudaEventRecord(done, compute));
#ifdef FIXED
  CHECK(cudaStreamWaitEvent(copy, done));
#endif
  // next line: unordered-access
  CHECK(cudaMemcpyAsync(host, data, 4096, cudaMemcpyDeviceToHost, copy));
  CHECK(cudaDeviceSynchronize());
}
