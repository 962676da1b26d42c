// Uploads a matrix row by row.
// sizes: 4096 16384 (rows)
// devices: gpu
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 256;
  cl_uint *host = numbers(bytes, 1);
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
  start_clock();
#ifdef FIXED
  WRITE(queue, in, CL_FALSE, bytes, host);
#else
  for (long at = 0; at < bytes; at += 256) {
    CHECK(clEnqueueWriteBuffer(queue, in, CL_FALSE, at, 256, // finding: fragmented-transfers
                               host + at / 4, 0, NULL, NULL));
  }
#endif
  LAUNCH(queue, add, bytes / 4, 256);
  CHECK(clFinish(queue));
  stop_clock();
  free(host);
  release(in);
  return checksum(out);
}
