// Two threads set the argument of one kernel.
#include "common.h"
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(float) };

static const char *SOURCE = "kernel void count(global float *out) {"
                            "  out[get_global_id(0)] = get_global_id(0);"
                            "}";
static cl_mem out;
static atomic_int stalls;

// Stops the main thread at some point, as the scheduler may, so that the two meet on any machine.
static void stall(int signal) {
  (void)signal;
  usleep(1000);
  if (++stalls < 200) {
    ualarm(100, 0);
  }
}

static void set_argument(cl_kernel kernel) {
  // next line: kernel-argument-race
  clSetKernelArg(kernel, 0, sizeof out, &out);
}

static void *second_thread(void *kernel) {
  while (stalls < 200) {
    set_argument(kernel);
    usleep(50);
  }
  return NULL;
}

int main(void) {
  sigset_t timer;
  sigemptyset(&timer);
  sigaddset(&timer, SIGALRM);
  pthread_sigmask(SIG_BLOCK, &timer, NULL);
  start();
  cl_command_queue queue = new_queue(0);
  cl_kernel kernel = new_kernel(SOURCE, "count");
  out = new_buffer(0, BYTES, NULL);

#ifdef FIXED
  cl_kernel second = clCloneKernel(kernel, NULL);
#else
  cl_kernel second = kernel;
  CHECK(clRetainKernel(second));
#endif
  pthread_t thread;
  pthread_create(&thread, NULL, second_thread, second);
  signal(SIGALRM, stall);
  pthread_sigmask(SIG_UNBLOCK, &timer, NULL);
  ualarm(100, 0);
  while (stalls < 200) {
    set_argument(kernel);
  }
  pthread_join(thread, NULL);
  CHECK(clReleaseKernel(second));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
