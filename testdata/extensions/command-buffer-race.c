// Runs a command buffer five times, and reads its result on another queue before the last run is
// known to have finished. Build with -DWITH_PROPERTIES for version 0.9.5 of the extension or later.
#include "extensions.h"

#ifdef WITH_PROPERTIES
#define INTO(commands) commands, NULL, NULL
#define INTO_TYPES void *, void *, void *
#else
#define INTO(commands) commands, NULL
#define INTO_TYPES void *, void *
#endif
// The header has one of the two signatures, and the driver may have the other.
#define SYNC_TYPES cl_uint, const cl_uint *, cl_uint *, void *
typedef cl_int (*Fill)(INTO_TYPES, cl_mem, const void *, size_t, size_t, size_t, SYNC_TYPES);
typedef cl_int (*Copy)(INTO_TYPES, cl_mem, cl_mem, size_t, size_t, size_t, SYNC_TYPES);
typedef cl_int (*Barrier)(INTO_TYPES, SYNC_TYPES);

enum { ITEMS = 1 << 16, BYTES = ITEMS * sizeof(int), RUNS = 5 };
static int host[ITEMS];
static const size_t items = ITEMS;

static const char *SOURCE = "kernel void add(global int *sums, int term) {"
                            "  sums[get_global_id(0)] += term;"
                            "}";

// Fills `sums`, adds to it, and copies it to `out`.
static cl_command_buffer_khr new_commands(cl_command_queue queue, cl_mem sums, cl_mem out) {
  LOAD(clCreateCommandBufferKHR);
  LOAD(clCommandNDRangeKernelKHR);
  LOAD(clFinalizeCommandBufferKHR);
  Fill fill = (Fill)extension("clCommandFillBufferKHR");
  Copy copy = (Copy)extension("clCommandCopyBufferKHR");
  Barrier barrier = (Barrier)extension("clCommandBarrierWithWaitListKHR");
  static const int first = 1, term = 2;
  cl_kernel kernel = new_kernel(SOURCE, "add");
  CHECK(clSetKernelArg(kernel, 0, sizeof sums, &sums));
  CHECK(clSetKernelArg(kernel, 1, sizeof term, &term));

  cl_command_buffer_khr commands = clCreateCommandBufferKHR(1, &queue, NULL, NULL);
  cl_uint done[2];
  CHECK(fill(INTO(commands), sums, &first, sizeof first, 0, BYTES, 0, NULL, &done[0], NULL));
  CHECK(clCommandNDRangeKernelKHR(commands, NULL, NULL, kernel, 1, NULL, &items, NULL, 1, &done[0],
                                  &done[1], NULL));
  CHECK(barrier(INTO(commands), 2, done, NULL, NULL));
  CHECK(copy(INTO(commands), sums, out, 0, 0, BYTES, 1, &done[1], NULL, NULL));
  CHECK(clFinalizeCommandBufferKHR(commands));
  CHECK(clReleaseKernel(kernel));
  return commands;
}

int main(void) {
  start();
  LOAD(clEnqueueCommandBufferKHR);
  LOAD(clReleaseCommandBufferKHR);
  cl_command_queue queue = new_queue(0);
  cl_command_queue other = new_queue(0);
  cl_mem sums = new_buffer(0, BYTES, NULL), out = new_buffer(0, BYTES, NULL);
  cl_command_buffer_khr commands = new_commands(queue, sums, out);
  for (int run = 1; run < RUNS; run++) {
    CHECK(clEnqueueCommandBufferKHR(0, NULL, commands, 0, NULL, NULL));
    // A command buffer cannot be enqueued again while it is pending.
    CHECK(clFinish(queue));
  }
  cl_event event;
  CHECK(clEnqueueCommandBufferKHR(1, &queue, commands, 0, NULL, &event));
  CHECK(clFlush(queue));

#ifdef FIXED
  const cl_event *after = &event;
#else
  const cl_event *after = NULL;
#endif
  // next line: unordered-access
  CHECK(clEnqueueReadBuffer(other, out, CL_TRUE, 0, BYTES, host, after != NULL, after, NULL));
  CHECK(clFinish(queue));
  printf("%d\n", host[0]);
  CHECK(clReleaseEvent(event));
  CHECK(clReleaseCommandBufferKHR(commands));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseMemObject(sums));
  CHECK(clReleaseCommandQueue(other));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
