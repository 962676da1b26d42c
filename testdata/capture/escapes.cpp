// Leaves a callback by an exception or by `longjmp`, as the argument says, and then goes on.
#include "setup.h"
#include <csetjmp>
#include <stdexcept>

static std::jmp_buf target;
static bool jumps;

static void CL_CALLBACK escape(cl_mem, void *) {
  OK(clFlush(queue));
  if (jumps)
    std::longjmp(target, 1);
  throw std::runtime_error("from the callback");
}

// Its calls lie deeper in the stack than the callback did.
static void go_on() {
  volatile char padding[1 << 16];
  padding[0] = 0;
  cl_mem buffer = new_buffer(64);
  OK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, 1, (void *)padding, 0, NULL, NULL));
  OK(clReleaseMemObject(buffer));
}

int main(int count, char **arguments) {
  jumps = count > 1 && strcmp(arguments[1], "longjmp") == 0;
  set_up();
  cl_mem buffer = new_buffer(64);
  OK(clSetMemObjectDestructorCallback(buffer, escape, NULL));
  try {
    if (setjmp(target) == 0) {
      clReleaseMemObject(buffer);
      return 1;
    }
  } catch (const std::runtime_error &) {
  }
  go_on();
  puts("done");
}
