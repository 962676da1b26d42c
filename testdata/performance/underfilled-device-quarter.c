// Spreads the work over 32 work-groups.
// sizes: 200 2000 (steps)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  cl_mem data = zeros(4 * MIB);
  bind(stir_all, data, size);
  CHECK(clSetKernelArg(stir_all, 2, 4, &(cl_uint){MIB}));
#ifdef FIXED
  size_t items = MIB;
#else
  size_t items = 32 * 256;
#endif
  start_clock();
  for (int round = 0; round < 40; round++) {
    LAUNCH(queue, stir_all, items, 256); // finding: underfilled-device
  }
  CHECK(clFinish(queue));
  stop_clock();
  return checksum(data);
}
