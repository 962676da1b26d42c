// What the CUDA programs share. Each is built twice: as it is, and with -DFIXED.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>

#define CHECK(call) check(call, #call)

inline void check(cudaError_t status, const char *what) {
  if (status != cudaSuccess) {
    fprintf(stderr, "%s: %s\n", what, cudaGetErrorName(status));
    exit(3);
  }
}

__device__ inline unsigned position() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void add(const unsigned *in, unsigned *out) { out[position()] += in[position()]; }

__global__ void count(unsigned *data, unsigned times) { data[position()] += times; }

__device__ inline unsigned stirred(unsigned x, unsigned steps) {
  for (unsigned i = 0; i < steps; i++) {
    x = (x ^ x >> 7) * 2654435761u + i;
  }
  return x;
}

__global__ void stir(unsigned *data, unsigned steps) {
  data[position()] = stirred(data[position()], steps);
}

// Device memory that the driver has finished clearing.
inline unsigned *zeros(long bytes) {
  unsigned *data;
  CHECK(cudaMalloc(&data, bytes));
  CHECK(cudaMemset(data, 0, bytes));
  CHECK(cudaDeviceSynchronize());
  return data;
}

inline unsigned *fill(unsigned *data, long bytes, unsigned seed) {
  for (long i = 0; i < bytes / 4; i++) {
    data[i] = i * 7 + seed;
  }
  return data;
}

inline unsigned *numbers(long bytes, unsigned seed) {
  return fill((unsigned *)malloc(bytes), bytes, seed);
}

inline unsigned *pinned(long bytes, unsigned seed) {
  unsigned *data;
  CHECK(cudaMallocHost(&data, bytes));
  return fill(data, bytes, seed);
}

inline cudaStream_t new_stream(unsigned flags = cudaStreamDefault) {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}
