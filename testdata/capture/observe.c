// Prints all that the recorder could change. The output must be the same with and without it.
#include "setup.h"
#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

#define SHOW(expression) printf("%s = %lld\n", #expression, (long long)(expression))
#define COUNT(query, object, name)                                                                 \
  do {                                                                                             \
    cl_uint count = 0;                                                                             \
    OK(query(object, name, sizeof count, &count, NULL));                                           \
    printf("line %d: %s = %u\n", __LINE__, #name, count);                                          \
  } while (0)

static void process(void) {
  DIR *descriptors = opendir("/proc/self/fd");
  int count = 0;
  while (readdir(descriptors))
    count++;
  closedir(descriptors);
  SHOW(count);
  sigset_t blocked;
  sigprocmask(SIG_SETMASK, NULL, &blocked);
  for (int number = 1; number < 32; number++) {
    struct sigaction action = {0};
    sigaction(number, NULL, &action);
    printf("%d%d%d ", action.sa_handler == SIG_DFL, action.sa_handler == SIG_IGN,
           sigismember(&blocked, number));
  }
  puts("");
}

static void show_queue(cl_command_queue shown) {
  cl_command_queue_properties flags = 99;
  cl_queue_properties list[8] = {7, 7, 7, 7, 7, 7, 7, 7};
  size_t size = 99;
  SHOW(clGetCommandQueueInfo(shown, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL));
  SHOW(clGetCommandQueueInfo(shown, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size));
  printf("flags %lu, %zu bytes: %lu %lu %lu %lu\n", flags, size, list[0], list[1], list[2],
         list[3]);

  cl_event event;
  cl_ulong time = 7;
  OK(clEnqueueMarkerWithWaitList(shown, 0, NULL, &event));
  OK(clFinish(shown));
  SHOW(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
  SHOW(time == 7);
  SHOW(clGetEventProfilingInfo(event, 1, sizeof time, &time, NULL));
  OK(clReleaseEvent(event));
  OK(clReleaseCommandQueue(shown));
}

static void queues(void) {
  cl_queue_properties lists[][3] = {{0},
                                    {CL_QUEUE_PROPERTIES, 0},
                                    {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE},
                                    {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE}};
  show_queue(clCreateCommandQueue(context, device, 0, NULL));
  show_queue(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL));
  show_queue(clCreateCommandQueueWithProperties(context, device, NULL, NULL));
  for (int i = 0; i < 4; i++)
    show_queue(clCreateCommandQueueWithProperties(context, device, lists[i], NULL));
  cl_int error;
  SHOW(clCreateCommandQueue(context, device, 1 << 20, &error) == NULL);
  SHOW(error);
}

static void builds(void) {
  const char *choices[] = {NULL, "", "-DN=4", "-DN=4 -cl-kernel-arg-info"};
  for (int i = 0; i < 4; i++) {
    cl_program program = new_program(choices[i]);
    char text[256] = "unset";
    size_t size = 0;
    SHOW(
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_OPTIONS, sizeof text, text, &size));
    printf("options '%s', %zu bytes\n", text, size);
    cl_kernel kernel = clCreateKernel(program, "scale", NULL);
    SHOW(clGetKernelArgInfo(kernel, 1, CL_KERNEL_ARG_NAME, sizeof text, text, NULL));
    printf("name '%s'\n", text);
    SHOW(clGetKernelArgInfo(kernel, 9, CL_KERNEL_ARG_NAME, sizeof text, text, NULL));
    OK(clReleaseKernel(kernel));
    OK(clReleaseProgram(program));
  }
}

// Drivers drop their own references a little after a wait has returned.
static void settle(void) { usleep(100000); }

static void counts(cl_kernel kernel, cl_mem buffer) {
  size_t size = 64;
  cl_event gate = clCreateUserEvent(context, NULL), event;
  OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 1, &gate, &event));
  OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, NULL));
  COUNT(clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT);
  OK(clRetainEvent(event));
  COUNT(clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT);
  OK(clReleaseEvent(event));
  OK(clSetUserEventStatus(gate, CL_COMPLETE));
  OK(clFlush(queue));
  // No wait tells the recorder that the commands have finished.
  sleep(2);
  COUNT(clGetCommandQueueInfo, queue, CL_QUEUE_REFERENCE_COUNT);
  COUNT(clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT);
  COUNT(clGetMemObjectInfo, buffer, CL_MEM_REFERENCE_COUNT);
  COUNT(clGetKernelInfo, kernel, CL_KERNEL_REFERENCE_COUNT);
  COUNT(clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT);
  COUNT(clGetEventInfo, gate, CL_EVENT_REFERENCE_COUNT);
  OK(clFinish(queue));
  OK(clReleaseEvent(event));
  OK(clReleaseEvent(gate));
}

static atomic_int destroyed;
static void CL_CALLBACK on_buffer(cl_mem buffer, void *amount) {
  destroyed += buffer ? (int)(size_t)amount : 0;
}
static void CL_CALLBACK on_context(cl_context ended, void *amount) {
  destroyed += ended ? (int)(size_t)amount : 0;
}

// Everything is released while a command is in flight, and nothing is waited for.
static void destructors(void) {
  cl_context own = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue line = clCreateCommandQueue(own, device, 0, NULL);
  SHOW(clSetContextDestructorCallback(own, on_context, (void *)100));
  for (int round = 0; round < 2; round++) {
    cl_mem buffer = clCreateBuffer(own, 0, 64 << 20, NULL, NULL);
    OK(clSetMemObjectDestructorCallback(buffer, on_buffer, (void *)1));
    OK(clEnqueueFillBuffer(line, buffer, &round, sizeof round, 0, 64 << 20, 0, NULL, NULL));
    OK(clFlush(line));
    OK(clReleaseMemObject(buffer));
    if (round == 1) {
      OK(clReleaseCommandQueue(line));
      OK(clReleaseContext(own));
    }
    for (int patience = 0; patience < 20 && destroyed != (round ? 102 : 1); patience++)
      settle();
    SHOW(destroyed);
  }
}

// The driver rejects each of these before it follows the bad pointer.
static void errors(cl_kernel kernel, cl_mem buffer) {
  void *bad = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  cl_event untouched = (cl_event)7;
  SHOW(clSetKernelArg(kernel, 77, 8, bad));
  SHOW(clEnqueueNDRangeKernel(NULL, kernel, 3, bad, bad, bad, 9, bad, &untouched));
  SHOW(clEnqueueWriteBuffer(NULL, buffer, CL_FALSE, 0, 1 << 20, bad, 0, NULL, NULL));
  SHOW(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 1 << 30, bad, 0, NULL, &untouched));
  SHOW(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 1 << 30, bad, 0, NULL, &untouched));
  SHOW(clCreateKernel(NULL, bad, NULL) == NULL);
  SHOW(clBuildProgram(NULL, 0, NULL, bad, NULL, NULL));
  SHOW(clWaitForEvents(0, bad));
  SHOW(clEnqueueMarker(queue, NULL));
  SHOW(clGetEventProfilingInfo(NULL, CL_PROFILING_COMMAND_END, 8, bad, NULL));
  SHOW(clReleaseEvent(NULL));
  SHOW(untouched == (cl_event)7);
  errno = EDOM;
  OK(clRetainMemObject(buffer));
  SHOW(errno);
}

// With an argument, it builds nothing: PoCL cannot link a kernel while SIGCHLD is ignored.
int main(int count, char **arguments) {
  process();
  set_up();
  if (count > 1 && arguments[1])
    return process(), 0;
  queues();
  builds();
  float values[64] = {1, 2, 3};
  cl_kernel kernel = clCreateKernel(new_program(NULL), "scale", NULL);
  cl_mem in = new_buffer(sizeof values), out = new_buffer(sizeof values);
  OK(clEnqueueWriteBuffer(queue, in, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
  set_arguments(kernel, out, in);
  counts(kernel, out);
  OK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
  SHOW(values[2]);
  destructors();
  errors(kernel, out);
  process();
  return 0;
}
