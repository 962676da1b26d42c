// Reaches OpenCL without linking it: `dynamic LIBRARY FUNCTION [deep]` opens the library and calls
// the function, which has the signature of clGetPlatformIDs.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
  // The recorder's own exports must not pass for an installed OpenCL.
  if (count < 3 || dlsym(RTLD_DEFAULT, "clFinish") || !dlerror() || !dlsym(RTLD_NEXT, "puts"))
    return 99;
  for (int round = 0; round < 2; round++) {
    void *library =
        dlopen(arguments[1], RTLD_LAZY | RTLD_NODELETE | (count > 3 ? RTLD_DEEPBIND : 0));
    int (*list)(unsigned, void *, unsigned *) = library ? dlsym(library, arguments[2]) : NULL;
    unsigned platforms = 0;
    if (!list || dlerror() || list(0, NULL, &platforms) != 0)
      return 98;
    printf("%u\n", platforms);
    dlclose(library);
  }
  return 0;
}
