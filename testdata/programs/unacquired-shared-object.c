// Launches a kernel on an OpenGL buffer without acquiring it.
// only compiled: it needs an OpenGL context
#include "common.h"
#include <CL/cl_gl.h>

static const size_t items = 1024;

static const char *SOURCE = "kernel void count(global float *out) {"
                            "  out[get_global_id(0)] = get_global_id(0);"
                            "}";

int main(void) {
  start();
  cl_command_queue queue = new_queue(0);
  cl_kernel kernel = new_kernel(SOURCE, "count");
  cl_GLuint vertices = 1;
  cl_mem out = clCreateFromGLBuffer(context, CL_MEM_WRITE_ONLY, vertices, NULL);
  CHECK(clSetKernelArg(kernel, 0, sizeof out, &out));

#ifdef FIXED
  CHECK(clEnqueueAcquireGLObjects(queue, 1, &out, 0, NULL, NULL));
#endif
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
#ifdef FIXED
  CHECK(clEnqueueReleaseGLObjects(queue, 1, &out, 0, NULL, NULL));
#endif
  CHECK(clFinish(queue));
  CHECK(clReleaseMemObject(out));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
