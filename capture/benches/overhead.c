// The workloads of overhead.sh. Each prints one figure.
//
//   overhead launches            nanoseconds per round of three clSetKernelArg and a tiny launch
//   overhead events              the same, where the program asks for each launch's event
//   overhead set                 nanoseconds per clSetKernelArg, which leaves the device out
//   overhead write new|same MIB  microseconds per blocking write, of new bytes or the same again
//   overhead read new|same MIB   microseconds per non-blocking read and its clFinish
#include "../../testdata/capture/setup.h"
#include <time.h>

enum { BATCH = 100, BATCHES = 300, TRANSFERS = 12 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

// A blocking read follows each batch.
static double launches(int with_events) {
  cl_kernel kernel = clCreateKernel(new_program(NULL), "scale", NULL);
  cl_mem out = new_buffer(256), in = new_buffer(256);
  size_t size = 64;
  double start = 0;
  for (int batch = -1; batch < BATCHES; batch++) {
    start = batch == 0 ? now() : start;
    for (int i = 0; i < BATCH; i++) {
      cl_event event, *wanted = with_events ? &event : NULL;
      set_arguments(kernel, out, in);
      OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, wanted));
      if (wanted)
        OK(clReleaseEvent(event));
    }
    float value;
    OK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
  }
  return (now() - start) / (BATCHES * BATCH);
}

static double set(void) {
  cl_kernel kernel = clCreateKernel(new_program(NULL), "scale", NULL);
  cl_mem buffer = new_buffer(256);
  double start = now();
  for (int i = 0; i < BATCHES * BATCH; i++)
    set_arguments(kernel, buffer, buffer);
  return (now() - start) / (3 * BATCHES * BATCH);
}

// Only the transfers are timed, from the first on, and not the making of their bytes.
static double transfers(int reads, int changes, size_t size) {
  cl_mem buffer = new_buffer(size);
  unsigned *host = calloc(size, 1);
  double total = 0;
  for (unsigned round = 0; round < TRANSFERS; round++) {
    // Longer than the patterns that the recorder takes for uniform data.
    unsigned pattern[8] = {changes ? round : 0, 1, 2, 3, 4, 5, 6, 7};
    for (size_t at = 0; (round == 0 || (changes && !reads)) && at < size; at += sizeof pattern)
      memcpy((char *)host + at, pattern, sizeof pattern);
    if (round == 0 || (changes && reads))
      OK(clEnqueueFillBuffer(queue, buffer, pattern, sizeof pattern, 0, size, 0, NULL, NULL));
    OK(clFinish(queue));

    double start = now();
    if (reads)
      OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, size, host, 0, NULL, NULL));
    else
      OK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, size, host, 0, NULL, NULL));
    OK(clFinish(queue));
    total += now() - start;
  }
  return total / TRANSFERS / 1000;
}

int main(int count, char **arguments) {
  CHECK(count == 2 || count == 4);
  set_up();
#define IS(position, word) (strcmp(arguments[position], word) == 0)
  if (count == 4)
    printf("%.0f\n", transfers(IS(1, "read"), IS(2, "new"), (size_t)atoi(arguments[3]) << 20));
  else
    printf("%.0f\n", IS(1, "set") ? set() : launches(IS(1, "events")));
  return 0;
}
