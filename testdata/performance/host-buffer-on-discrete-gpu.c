// Has a kernel read a buffer in host memory again and again.
// sizes: 4 32 (MiB)
// devices: amd
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_uint *host = numbers(bytes, 1);
#ifdef FIXED
  cl_mem in = BUFFER(CL_MEM_COPY_HOST_PTR, bytes, host);
#else
  cl_mem in = BUFFER(CL_MEM_COPY_HOST_PTR | CL_MEM_ALLOC_HOST_PTR, bytes, host);
#endif
  cl_mem out = zeros(bytes);
  bind_add(add, in, out);
  CHECK(clEnqueueMigrateMemObjects(queue, 1, &in, 0, 0, NULL, NULL));
  CHECK(clFinish(queue));
  start_clock();
  for (int round = 0; round < 100; round++) {
    LAUNCH(queue, add, bytes / 4, 256); // finding: host-buffer-on-discrete-gpu
  }
  CHECK(clFinish(queue));
  stop_clock();
  free(host);
  release(in);
  return checksum(out);
}
