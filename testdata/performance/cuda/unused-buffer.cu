// Allocates a workspace that nothing uses.
// sizes: 256 (MiB)
#include "harness.cuh"

static unsigned run(long size) {
  unsigned *data = zeros(MIB), head;
  start_clock();
  for (int round = 0; round < 50; round++) {
#ifndef FIXED
    unsigned *workspace;
    CHECK(cudaMalloc(&workspace, size * MIB)); // finding: unused-buffer
#endif
    count<<<blocks(MIB), 256>>>(data, 1);
    CHECK(cudaMemcpy(&head, data, sizeof head, DOWN));
#ifndef FIXED
    CHECK(cudaFree(workspace));
#endif
  }
  stop_clock();
  return checksum(data);
}
