// Loads the same PTX for every launch, through the driver API.
// sizes: 100 (launches)
// libraries: cuda
#include "harness.cuh"

#include <cuda.h>

static const char *PTX = ".version 7.0\n.target sm_75\n.address_size 64\n"
                         ".visible .entry bump(.param .u64 data) {\n"
                         "  .reg .b64 %address; .reg .b32 %old;\n"
                         "  ld.param.u64 %address, [data];\n"
                         "  atom.add.u32 %old, [%address], 1;\n"
                         "  ret;\n"
                         "}\n";

static unsigned run(long size) {
  unsigned *data = zeros(KIB);
  void *arguments[] = {&data};
  CUmodule module = nullptr;
  CUfunction bump;
  start_clock();
  for (long round = 0; round < size; round++) {
    if (!module) {
      cuModuleLoadData(&module, PTX); // finding: repeated-build
      cuModuleGetFunction(&bump, module, "bump");
    }
    cuLaunchKernel(bump, 1, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr);
    CHECK(cudaDeviceSynchronize());
#ifndef FIXED
    cuModuleUnload(module);
    module = nullptr;
#endif
  }
  stop_clock();
  if (module) {
    cuModuleUnload(module);
  }
  return checksum(data);
}
