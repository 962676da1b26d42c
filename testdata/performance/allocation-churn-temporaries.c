// Creates two temporaries in each step of an expression, and never waits.
// sizes: 256 8192 (KiB)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024;
  cl_mem out = zeros(bytes), parts[2] = {NULL, NULL};
  start_clock();
  for (cl_uint round = 0; round < 200; round++) {
    for (int i = 0; i < 2; i++) {
      if (!parts[i]) {
        parts[i] = BUFFER(0, bytes, NULL); // finding: allocation-churn
      }
      CHECK(clEnqueueFillBuffer(queue, parts[i], &round, 4, 0, bytes, 0, NULL, NULL));
      bind_add(add, parts[i], out);
      LAUNCH(queue, add, bytes / 4, 256);
    }
#ifdef FIXED
    if (round < 199)
      continue;
#endif
    for (int i = 0; i < 2; i++) {
      release(parts[i]);
      parts[i] = NULL;
    }
  }
  CHECK(clFinish(queue));
  stop_clock();
  return checksum(out);
}
