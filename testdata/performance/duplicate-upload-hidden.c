// The needless uploads run beside a longer kernel, so the fix gains nothing.
// sizes: 8 32 (MiB)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_command_queue other = new_queue(0);
  cl_mem staging = BUFFER(CL_MEM_ALLOC_HOST_PTR, bytes, NULL), in = zeros(bytes),
         out = zeros(bytes);
  cl_uint *host = fill(map(staging, CL_MAP_WRITE, bytes), bytes, 1);
  bind(stir, out, 150000);
  start_clock();
  LAUNCH(queue, stir, bytes / 32, 256);
  CHECK(clFlush(queue));
  WRITE(other, in, CL_FALSE, bytes, host);
#ifndef FIXED
  for (int round = 0; round < 10; round++) {
    WRITE(other, in, CL_FALSE, bytes, host); // finding: duplicate-upload
  }
#endif
  CHECK(clFinish(other));
  bind_add(add, in, out);
  LAUNCH(queue, add, bytes / 4, 256);
  CHECK(clFinish(queue));
  stop_clock();
  unmap(staging, host);
  release(staging);
  release(in);
  CHECK(clReleaseCommandQueue(other));
  return checksum(out);
}
