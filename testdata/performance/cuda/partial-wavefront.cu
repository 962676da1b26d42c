// Launches blocks of four threads.
// sizes: 2000 (steps)
#include "harness.cuh"

static unsigned run(long size) {
  long bytes = 16 * MIB;
  unsigned *data = zeros(bytes);
  start_clock();
  for (int round = 0; round < 4; round++) {
#ifdef FIXED
    stir<<<blocks(bytes), 256>>>(data, size);
#else
    stir<<<bytes / 4 / 4, 4>>>(data, size); // finding: partial-wavefront
#endif
  }
  stop_clock();
  return checksum(data);
}
