// Blocks on each of four results that go to pinned memory.
// sizes: 4 256 (KiB)
// devices: gpu
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024;
  cl_uint *host = pinned(4 * bytes, 1);
  cl_mem parts[] = {zeros(bytes), zeros(bytes), zeros(bytes), zeros(bytes)};
  start_clock();
  for (int round = 0; round < 400; round++) {
    for (int i = 0; i < 4; i++) {
#ifdef FIXED
      cl_bool blocks = i == 3;
#else
      cl_bool blocks = CL_TRUE;
#endif
      READ(queue, parts[i], blocks, bytes, host + i * bytes / 4); // finding: blocking-transfer-run
    }
    for (int i = 0; i < 4; i++) {
      bind(count, parts[i], 1);
      LAUNCH(queue, count, bytes / 4, 256);
    }
  }
  CHECK(clFinish(queue));
  stop_clock();
  return checksum(parts[0]) + checksum(parts[1]) + checksum(parts[2]) + checksum(parts[3]);
}
