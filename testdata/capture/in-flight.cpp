// Uploads a vector that is destroyed at once.
#include "setup.h"
#include <vector>

int main() {
  set_up();
  cl_mem buffer = new_buffer(4096);
  {
    std::vector<char> host(4096);
    OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 4096, host.data(), 0, NULL, NULL));
    OK(clFlush(queue));
    usleep(100000);
  } // freed: here
  OK(clFinish(queue));
}
