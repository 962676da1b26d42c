// Uploads each frame in blocking pieces of 4 KiB.
// sizes: 32 256 (pieces)
// devices: gpu
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 4096;
  cl_uint *host = numbers(bytes, 1);
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
  start_clock();
  for (int round = 0; round < 40; round++) {
    fill(host, bytes, round);
#ifdef FIXED
    WRITE(queue, in, CL_TRUE, bytes, host);
#else
    for (long at = 0; at < bytes; at += 4096) {
      CHECK(clEnqueueWriteBuffer(queue, in, CL_TRUE, at, 4096, // finding: fragmented-transfers
                                 host + at / 4, 0, NULL, NULL));
    }
#endif
    LAUNCH(queue, add, bytes / 4, 256);
  }
  CHECK(clFinish(queue));
  stop_clock();
  free(host);
  release(in);
  return checksum(out);
}
