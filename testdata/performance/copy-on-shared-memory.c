// Reads every result, where a map would show it in place.
// sizes: 4 32 (MiB)
// devices: shared
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_uint *host = numbers(bytes, 1);
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
  cl_uint seen = 0;
  WRITE(queue, in, CL_TRUE, bytes, host);
  start_clock();
  for (int round = 0; round < 20; round++) {
    LAUNCH(queue, add, bytes / 4, 256);
#ifdef FIXED
    cl_uint *result = map(out, CL_MAP_READ, bytes);
    seen += result[round];
    unmap(out, result);
#else
    READ(queue, out, CL_TRUE, bytes, host); // finding: copy-on-shared-memory
    seen += host[round];
#endif
  }
  CHECK(clFinish(queue));
  stop_clock();
  free(host);
  release(in);
  return seen + checksum(out);
}
