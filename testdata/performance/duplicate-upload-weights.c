// Uploads all of four layers for every batch, though only the batch changes.
// sizes: 32 2048 (KiB)
// devices: gpu
#include "harness.h"

static cl_uint run(long size) {
  long bytes = size * 1024;
  cl_uint *weights = numbers(4 * bytes, 1), *batch = numbers(bytes, 2);
  cl_mem layers[] = {zeros(bytes), zeros(bytes), zeros(bytes), zeros(bytes)}, data = zeros(bytes);
  start_clock();
  for (int round = 0; round < 150; round++) {
    WRITE(queue, data, CL_TRUE, bytes, fill(batch, bytes, round));
    for (int i = 0; i < 4; i++) {
      cl_uint *layer = weights + i * bytes / 4;
#ifdef FIXED
      if (round == 0)
#endif
        WRITE(queue, layers[i], CL_TRUE, bytes, layer); // finding: duplicate-upload
      bind_add(add, layers[i], data);
      LAUNCH(queue, add, bytes / 4, 128);
    }
    READ(queue, data, CL_TRUE, bytes, batch);
  }
  stop_clock();
  free(weights);
  free(batch);
  for (int i = 0; i < 4; i++) {
    release(layers[i]);
  }
  return checksum(data);
}
