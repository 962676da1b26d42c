// Fetches a result element by element, without blocking.
// sizes: 500 3000 (elements)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024;
  cl_uint *host = numbers(bytes, 1);
  cl_mem data = zeros(bytes);
  bind(count, data, 5);
  start_clock();
  LAUNCH(queue, count, bytes / 4, 256);
#ifdef FIXED
  READ(queue, data, CL_FALSE, bytes, host);
#else
  for (long at = 0; at < bytes; at += 1024) {
    CHECK(clEnqueueReadBuffer(queue, data, CL_FALSE, at, 1024, // finding: fragmented-transfers
                              host + at / 4, 0, NULL, NULL));
  }
#endif
  CHECK(clFinish(queue));
  stop_clock();
  cl_uint last = host[bytes / 4 - 1];
  free(host);
  return last + checksum(data);
}
