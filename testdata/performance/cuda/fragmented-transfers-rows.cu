// Downloads a column block of a matrix row by row.
// sizes: 2048 (rows)
#include "harness.cuh"

static unsigned run(long size) {
  long pitch = 4 * KIB;
  unsigned *matrix = zeros(size * pitch), *host = numbers(size * 256, 1);
  start_clock();
  count<<<blocks(size * pitch), 256>>>(matrix, 1);
#ifdef FIXED
  CHECK(cudaMemcpy2D(host, 256, matrix, pitch, 256, size, DOWN));
#else
  for (long row = 0; row < size; row++) {
    CHECK(cudaMemcpy(host + row * 64, // finding: fragmented-transfers
                     matrix + row * KIB, 256, DOWN));
  }
#endif
  stop_clock();
  unsigned last = host[size * 64 - 1];
  free(host);
  return last + checksum(matrix);
}
