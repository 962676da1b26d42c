// Calls through the C++ bindings and a helper. A comment names the call that a line is the site of.
#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>

static int upload(cl::CommandQueue &queue, cl::Buffer &buffer, int value) {
  // Stack realignment and a variable frame are the hard cases for an unwinder.
  alignas(64) int values[16] = {value};
  volatile char *room = static_cast<char *>(__builtin_alloca(value + 8));
  room[0] = 0;
  return queue.enqueueWriteBuffer(buffer, CL_TRUE, 0, 64, values) + room[0]; // site: upload
}

int main(int count, char **) {
  cl::Context context(CL_DEVICE_TYPE_ALL);
  cl::CommandQueue queue(context);
  cl::Buffer buffer(context, CL_MEM_READ_WRITE, 64); // site: create
  int status = upload(queue, buffer, count);         // site: first
  status |= upload(queue, buffer, count + 1);        // site: second
  return status;
}
