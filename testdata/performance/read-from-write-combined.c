// Reads back, through a map, a buffer that is meant for uploads.
// sizes: 4 32 (MiB)
// devices: amd
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * MIB;
  cl_uint *host = numbers(bytes, 1), seen = 0;
  cl_mem_flags flags = CL_MEM_COPY_HOST_PTR | CL_MEM_ALLOC_HOST_PTR;
#ifndef FIXED
  flags |= CL_MEM_READ_ONLY;
#endif
  cl_mem data = BUFFER(flags, bytes, host);
  cl_uint *view = made(clEnqueueMapBuffer(queue, data, // finding: read-from-write-combined
                                          CL_TRUE, CL_MAP_READ, 0, bytes, 0, NULL, NULL, NULL));
  start_clock();
  for (long i = 0; i < bytes / 4; i++) {
    seen += view[i];
  }
  stop_clock();
  unmap(data, view);
  free(host);
  return seen + checksum(data);
}
