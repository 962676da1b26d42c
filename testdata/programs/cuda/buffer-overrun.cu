// Allocates as many bytes as it has numbers.
// options: --sanitize
#include "common.cuh"

int main() {
#ifdef FIXED
  unsigned *data = zeros(1024 * sizeof *data);
#else
  unsigned *data = zeros(1024);
#endif
  // next line: buffer-overrun
  count<<<4, 256>>>(data, 1);
  CHECK(cudaDeviceSynchronize());
}
