// Faults that only `--sanitize` finds, each beside a legal form. It ends with a fault of its own,
// which must reach its handler.
#include "driver.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { COUNT = 100, SIZE = COUNT * sizeof(int) };
static void *context, *stream, *module, *add;
static int *in, *out, *half, *pinned, pageable[COUNT + 1];

#define ADD_TO(target, count)                                                                      \
  cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&in, &target, &(size_t){count}}, NULL)

static void on_fault(int signal) { _exit(signal == SIGSEGV ? 42 : 1); }

int main(void) {
  signal(SIGSEGV, on_fault);
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuStreamCreate(&stream, 0);
  cuModuleLoadData(&module, "code");
  cuModuleGetFunction(&add, module, ADD);
  cuMemAlloc_v2(&in, sizeof pageable);
  cuMemAlloc_v2(&out, SIZE);
  cuMemAlloc_v2(&half, SIZE);
  cuMemAllocHost_v2(&pinned, SIZE);
  for (int i = 0; i <= COUNT; i++) {
    pageable[i] = i;
  }
  cuMemcpy(in, pageable, sizeof pageable);

  size_t size = 0;
  cuMemGetAddressRange_v2(NULL, &size, (char *)out);
  printf("size %zu, past the end %d\n", size, cuMemcpy(out, pageable, SIZE + 4));

  cuMemsetD8_v2(out, 0, SIZE);
  ADD_TO(out, COUNT);
  ADD_TO(out, COUNT + 1); // finding: past the end of its argument 1
  cuMemsetD8_v2(half, 0, SIZE / 2);
  cuMemcpy(pageable, half, SIZE); // finding: 200 bytes of this `cuMemcpy`, from byte 200 on

  cuMemcpyAsync(pinned, out, SIZE, stream);
  cuStreamSynchronize(stream);
  printf("%d\n", pinned[5]);
  cuMemcpyAsync(pinned, in, SIZE, stream);
  printf("%d\n", pinned[5]); // finding: the host uses the target of a `cuMemcpyAsync`
  cuStreamSynchronize(stream);

  fflush(stdout);
  cuMemcpyAsync(pinned, in, SIZE, stream);
  return *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}
