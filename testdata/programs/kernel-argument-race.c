// Two threads set the argument of one kernel.
#include "common.h"
#include <pthread.h>
#include <stdatomic.h>

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };

static const char *SOURCE = "kernel void count(global float *out) {"
                            "  out[get_global_id(0)] = get_global_id(0);"
                            "}";
static cl_mem out;
static atomic_int running, finished;

// Goes on until both threads have made many calls at the same time, however they are scheduled.
static void *set_arguments(void *kernel) {
  running++;
  while (running < 2) {
  }
  for (int round = 1; finished < 2; round++) {
    // next line: kernel-argument-race
    clSetKernelArg(kernel, 0, sizeof out, &out);
    finished += round == 100000;
  }
  return NULL;
}

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_kernel kernel = new_kernel(SOURCE, "count");
  out = new_buffer(0, BYTES, NULL);

#ifdef FIXED
  cl_kernel second = new_kernel(SOURCE, "count");
#else
  cl_kernel second = kernel;
  CHECK(clRetainKernel(second));
#endif
  pthread_t thread;
  pthread_create(&thread, NULL, set_arguments, second);
  set_arguments(kernel);
  pthread_join(thread, NULL);
  CHECK(clReleaseKernel(second));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
