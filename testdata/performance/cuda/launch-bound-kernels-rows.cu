// Launches one tiny kernel for each row of a matrix.
// sizes: 8000 (rows)
#include "harness.cuh"

static unsigned run(long size) {
  unsigned *matrix = zeros(size * KIB);
  start_clock();
#ifdef FIXED
  count<<<size, 256>>>(matrix, 1);
#else
  for (long row = 0; row < size; row++) {
    count<<<1, 256>>>(matrix + row * 256, 1); // finding: launch-bound-kernels
  }
#endif
  stop_clock();
  return checksum(matrix);
}
