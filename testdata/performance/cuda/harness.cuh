// Runs and times a CUDA program that wastes time.
//
// Usage: PROGRAM SIZE [REPEATS]. Each repeat prints its nanoseconds and a checksum of its result.
#pragma once

#include "../../programs/cuda/common.cuh"

#include <ctime>

constexpr long KIB = 1 << 10, MIB = 1 << 20;
constexpr cudaMemcpyKind UP = cudaMemcpyHostToDevice, DOWN = cudaMemcpyDeviceToHost;

static long started, elapsed;

inline long now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

// Stands for the program's own computation.
inline void work_for(long nanoseconds) {
  for (long end = now() + nanoseconds; now() < end;) {
  }
}

inline void start_clock() { started = now(); }

inline void stop_clock() {
  CHECK(cudaDeviceSynchronize());
  elapsed = now() - started;
}

// How many blocks of 256 threads cover this many bytes.
inline unsigned blocks(long bytes) { return bytes / 4 / 256; }

// Frees the result, and returns a checksum of its first bytes.
inline unsigned checksum(unsigned *result) {
  unsigned head[64], sum = 0;
  CHECK(cudaMemcpy(head, result, sizeof head, DOWN));
  CHECK(cudaFree(result));
  for (unsigned word : head) {
    sum = sum * 31 + word;
  }
  return sum;
}

static unsigned run(long size);

int main(int argc, char **argv) {
  // The driver loads a kernel when it is first used, which is not what is being measured.
  cudaFuncAttributes attributes;
  CHECK(cudaFuncGetAttributes(&attributes, add));
  CHECK(cudaFuncGetAttributes(&attributes, count));
  CHECK(cudaFuncGetAttributes(&attributes, stir));
  for (int repeats = argc > 2 ? atoi(argv[2]) : 1; repeats > 0; repeats--) {
    unsigned sum = run(argc > 1 ? atol(argv[1]) : 1);
    printf("%ld %u\n", elapsed, sum);
  }
}
