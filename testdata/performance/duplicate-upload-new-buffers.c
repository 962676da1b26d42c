// Puts the same table in a new buffer in each round.
// sizes: 16 (MiB)
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_uint *host = numbers(bytes, 1);
  cl_mem table = NULL, out = zeros(bytes);
  start_clock();
  for (int round = 0; round < 20; round++) {
#ifdef FIXED
    table = table ? table : BUFFER(CL_MEM_COPY_HOST_PTR, bytes, host);
#else
    if (table) {
      release(table);
    }
    table = BUFFER(CL_MEM_COPY_HOST_PTR, bytes, host); // finding: duplicate-upload
#endif
    bind_add(add, table, out);
    LAUNCH(queue, add, bytes / 4, 256);
  }
  CHECK(clFinish(queue));
  stop_clock();
  release(table);
  free(host);
  return checksum(out);
}
