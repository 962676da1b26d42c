// Fills buffers that no command needs.
// sizes: 4 32 (MiB)
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_uint *host = numbers(bytes, 1);
  cl_mem in = zeros(bytes), out = zeros(bytes);
  bind_add(add, in, out);
  start_clock();
  for (int round = 0; round < 8; round++) {
#ifndef FIXED
    cl_mem spare = BUFFER(CL_MEM_COPY_HOST_PTR, bytes, host); // finding: unused-buffer
#endif
    LAUNCH(queue, add, bytes / 4, 256);
#ifndef FIXED
    release(spare);
#endif
  }
  CHECK(clFinish(queue));
  stop_clock();
  free(host);
  release(in);
  return checksum(out);
}
