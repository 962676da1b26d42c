// Reads a part of each row, with a blocking call per row.
// sizes: 1000 4000 (rows)
// devices: gpu
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 4096;
  cl_uint *host = numbers(bytes, 1);
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
  start_clock();
  LAUNCH(queue, add, bytes / 4, 256);
#ifdef FIXED
  size_t origin[] = {0, 0, 0}, region[] = {1024, size, 1};
  CHECK(clEnqueueReadBufferRect(queue, out, CL_TRUE, origin, origin, region, 4096, 0, 1024, 0, host,
                                0, NULL, NULL));
#else
  for (long row = 0; row < size; row++) {
    CHECK(clEnqueueReadBuffer(queue, out, CL_TRUE, row * 4096, // finding: fragmented-transfers
                              1024, host + row * 256, 0, NULL, NULL));
  }
#endif
  stop_clock();
  free(host);
  release(in);
  return checksum(out);
}
