// The workloads of overhead.sh. Each prints one figure.
//
//   overhead calls    nanoseconds per call in a loop of tiny launches
//   overhead floor    the same, with the profiling that any recorder of device times must do
//   overhead set      nanoseconds per clSetKernelArg, which leaves the device out
//   overhead write N  microseconds per blocking write of N MiB
//   overhead read N   microseconds per non-blocking read of N MiB and its clFinish
#include "../../testdata/capture/setup.h"
#include <time.h>

enum { BATCH = 100, BATCHES = 400, TRANSFERS = 12 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

// Three clSetKernelArg, a launch and a clReleaseEvent, with a blocking read after each batch.
static void batch(cl_kernel kernel, cl_mem out, cl_mem in, int profiles) {
  cl_event events[BATCH];
  size_t size = 64;
  float value;
  for (int i = 0; i < BATCH; i++) {
    set_arguments(kernel, out, in);
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, &events[i]));
    if (!profiles)
      OK(clReleaseEvent(events[i]));
  }
  OK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
  for (int i = 0; profiles && i < BATCH; i++) {
    cl_ulong time;
    for (cl_uint name = CL_PROFILING_COMMAND_QUEUED; name <= CL_PROFILING_COMMAND_END; name++)
      OK(clGetEventProfilingInfo(events[i], name, sizeof time, &time, NULL));
    OK(clReleaseEvent(events[i]));
  }
}

static double calls(int profiles) {
  if (profiles)
    CHECK(queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL));
  cl_kernel kernel = clCreateKernel(new_program(NULL), "scale", NULL);
  cl_mem out = new_buffer(256), in = new_buffer(256);
  double start = 0;
  for (int i = -10; i < BATCHES; i++) {
    start = i == 0 ? now() : start;
    batch(kernel, out, in, profiles);
  }
  return (now() - start) / (BATCHES * (5 * BATCH + 1));
}

static double set(void) {
  cl_kernel kernel = clCreateKernel(new_program(NULL), "scale", NULL);
  cl_mem buffer = new_buffer(256);
  double start = now();
  for (int i = 0; i < BATCHES * BATCH; i++)
    set_arguments(kernel, buffer, buffer);
  return (now() - start) / (3 * BATCHES * BATCH);
}

static double transfers(int reads, size_t size) {
  cl_mem buffer = new_buffer(size);
  unsigned *host = malloc(size);
  for (size_t i = 0; i < size / sizeof *host; i++)
    host[i] = (unsigned)i;
  double start = 0;
  for (int i = -1; i < TRANSFERS; i++) {
    start = i == 0 ? now() : start;
    if (reads && i >= 0)
      OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, size, host, 0, NULL, NULL));
    else
      OK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, size, host, 0, NULL, NULL));
    OK(clFinish(queue));
  }
  return (now() - start) / TRANSFERS / 1000;
}

int main(int count, char **arguments) {
  CHECK(count > 1);
  set_up();
  if (count > 2)
    printf("%.0f\n",
           transfers(strcmp(arguments[1], "read") == 0, (size_t)atoi(arguments[2]) << 20));
  else if (strcmp(arguments[1], "set") == 0)
    printf("%.0f\n", set());
  else
    printf("%.0f\n", calls(strcmp(arguments[1], "floor") == 0));
  return 0;
}
