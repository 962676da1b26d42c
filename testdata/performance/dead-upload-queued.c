// Uploads initial values without blocking, and then clears them on the device.
// sizes: 128 4096 (KiB)
// devices: gpu
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024;
  cl_uint *host = numbers(bytes, 1);
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
  start_clock();
  for (cl_uint round = 0; round < 300; round++) {
#ifndef FIXED
    WRITE(queue, in, CL_FALSE, bytes, host); // finding: dead-upload
#endif
    CHECK(clEnqueueFillBuffer(queue, in, &round, 4, 0, bytes, 0, NULL, NULL));
    LAUNCH(queue, add, bytes / 4, 256);
    CHECK(clFinish(queue));
  }
  stop_clock();
  free(host);
  release(in);
  return checksum(out);
}
