// Builds a kernel that has no arguments in each way, and then a faulty source.
#include "setup.h"
#include <stdatomic.h>

static atomic_int notified;
static void CL_CALLBACK on_built(cl_program program, void *unused) {
  notified += program && !unused;
}

static cl_program from(const char *source) {
  return clCreateProgramWithSource(context, 1, &source, NULL, NULL);
}

int main(void) {
  set_up();
  const char *source = "int helper(void) { return 0; }\nkernel void bare() { helper(); }\n";
  cl_program built = from(source), later = from(source), part = from(source);
  OK(clBuildProgram(built, 0, NULL, "-DN=1", NULL, NULL));
  char options[64];
  OK(clGetProgramBuildInfo(built, device, CL_PROGRAM_BUILD_OPTIONS, sizeof options, options, NULL));
  puts(options);

  OK(clBuildProgram(later, 0, NULL, NULL, on_built, NULL));
  while (!notified)
    usleep(1000);

  OK(clCompileProgram(part, 0, NULL, NULL, 0, NULL, NULL, NULL, NULL));
  cl_program linked = clLinkProgram(context, 1, &device, NULL, 1, &part, NULL, NULL, NULL);
  CHECK(clCreateKernel(built, "bare", NULL) && clCreateKernel(later, "bare", NULL));
  CHECK(clCreateKernel(linked, "bare", NULL));
  printf("%d %d\n", notified, clBuildProgram(from("nonsense"), 0, NULL, NULL, NULL, NULL));
  return 0;
}
