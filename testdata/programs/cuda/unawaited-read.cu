// Never waits for a download.
#include "common.cuh"

int main() {
  unsigned *data = zeros(4096), *host = pinned(4096, 0);
  count<<<4, 256>>>(data, 1);
  // next line: unawaited-read
  CHECK(cudaMemcpyAsync(host, data, 4096, cudaMemcpyDeviceToHost));
#ifdef FIXED
  CHECK(cudaStreamSynchronize(0));
#endif
}
