// Feeds two queues in turn from ordinary memory, and waits for each before its next frame.
// sizes: 1024 16384 (KiB)
// devices: gpu
// untested: whether it fires depends on times
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024;
  cl_command_queue lines[] = {queue, new_queue(0)};
  cl_mem frames[] = {zeros(bytes), zeros(bytes)};
#ifdef FIXED
  cl_uint *host = pinned(2 * bytes, 1);
#else
  cl_uint *host = numbers(2 * bytes, 1);
#endif
  start_clock();
  for (int round = 0; round < 120; round++) {
    int side = round % 2;
    cl_uint *source = host + side * bytes / 4;
    CHECK(clFinish(lines[side]));
    source[0] = round;
    WRITE(lines[side], frames[side], CL_FALSE, bytes, source); // finding: unpinned-transfer
    bind(stir, frames[side], 100);
    LAUNCH(lines[side], stir, bytes / 4, 256);
    CHECK(clFlush(lines[side]));
  }
  CHECK(clFinish(lines[0]));
  CHECK(clFinish(lines[1]));
  stop_clock();
#ifndef FIXED
  free(host);
#endif
  CHECK(clReleaseCommandQueue(lines[1]));
  return checksum(frames[0]) + checksum(frames[1]);
}
