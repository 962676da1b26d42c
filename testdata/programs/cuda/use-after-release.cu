// Records an event that has been destroyed.
#include "common.cuh"

int main() {
  cudaEvent_t event;
  CHECK(cudaEventCreate(&event));
#ifndef FIXED
  CHECK(cudaEventDestroy(event));
#endif
  // next line: use-after-release
  cudaEventRecord(event);
}
