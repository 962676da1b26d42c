// Wraps memory at an odd address.
// sizes: 4 32 (MiB)
// devices: amd
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  char *block = made(aligned_alloc(4096, bytes + 4096));
#ifdef FIXED
  cl_uint *host = fill((cl_uint *)block, bytes, 1);
#else
  cl_uint *host = fill((cl_uint *)(block + 16), bytes, 1);
#endif
  cl_mem data = BUFFER(CL_MEM_USE_HOST_PTR, bytes, host); // finding: unaligned-zero-copy-buffer
  bind(count, data, 1);
  start_clock();
  for (int round = 0; round < 20; round++) {
    LAUNCH(queue, count, bytes / 4, 256);
    unmap(data, map(data, CL_MAP_READ | CL_MAP_WRITE, bytes));
  }
  CHECK(clFinish(queue));
  stop_clock();
  cl_uint sum = checksum(data);
  free(block);
  return sum;
}
