// Asks for more threads than a block can have, and does not check the launch.
#include "common.cuh"

int main() {
  unsigned *data = zeros(8192);
#ifdef FIXED
  count<<<8, 256>>>(data, 1);
#else
  // next line: failed-call
  count<<<1, 2048>>>(data, 1);
#endif
  CHECK(cudaDeviceSynchronize());
}
