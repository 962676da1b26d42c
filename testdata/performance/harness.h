// Runs and times a program that wastes time. Each is built twice: as it is, and with -DFIXED.
//
// Usage: PROGRAM SIZE [REPEATS]. Each repeat prints its nanoseconds and a checksum of its result.
#pragma once

#include "../programs/common.h"

#include <time.h>

#define MIB (1L << 20)

// Macros, so that a call's site is the line that it is written on.
#define WRITE(queue, buffer, blocking, bytes, host)                                                \
  CHECK(clEnqueueWriteBuffer(queue, buffer, blocking, 0, bytes, host, 0, NULL, NULL))
#define READ(queue, buffer, blocking, bytes, host)                                                 \
  CHECK(clEnqueueReadBuffer(queue, buffer, blocking, 0, bytes, host, 0, NULL, NULL))
#define LAUNCH(queue, kernel, items, group)                                                        \
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){items}, &(size_t){group}, 0,      \
                               NULL, NULL))
#define BUFFER(flags, bytes, host) made(clCreateBuffer(context, flags, bytes, host, NULL))

static const char *SOURCE =
    "kernel void add(global const uint *in, global uint *out) {\n"
    "  out[get_global_id(0)] += in[get_global_id(0)];\n"
    "}\n"
    "kernel void stir(global uint *data, uint steps) {\n"
    "  uint x = data[get_global_id(0)];\n"
    "  for (uint i = 0; i < steps; i++) x = (x ^ x >> 7) * 2654435761u + i;\n"
    "  data[get_global_id(0)] = x;\n"
    "}\n"
    "kernel void stir_all(global uint *data, uint steps, uint count) {\n"
    "  for (uint at = get_global_id(0); at < count; at += get_global_size(0)) {\n"
    "    uint x = data[at];\n"
    "    for (uint i = 0; i < steps; i++) x = (x ^ x >> 7) * 2654435761u + i;\n"
    "    data[at] = x;\n"
    "  }\n"
    "}\n"
    "kernel void count(global uint *data, uint times) { data[get_global_id(0)] += times; }\n";

static cl_command_queue queue;
static cl_program program;
static cl_kernel add, stir, stir_all, count;
static long started, elapsed;

static inline void *made(void *object) {
  check(object ? CL_SUCCESS : CL_OUT_OF_RESOURCES, "a creation");
  return object;
}

static inline long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

// Stands for the program's own computation.
static inline void work_for(long nanoseconds) {
  for (long end = now() + nanoseconds; now() < end;) {
  }
}

static inline cl_uint *fill(cl_uint *data, long bytes, cl_uint seed) {
  for (long i = 0; i < bytes / 4; i++) {
    data[i] = i * 7 + seed;
  }
  return data;
}

static inline cl_uint *numbers(long bytes, cl_uint seed) {
  return fill(made(malloc(bytes)), bytes, seed);
}

// A buffer that the driver has finished allocating.
static inline cl_mem zeros(long bytes) {
  cl_mem buffer = new_buffer(CL_MEM_READ_WRITE, bytes, NULL);
  CHECK(clEnqueueFillBuffer(queue, buffer, &(cl_uint){0}, 4, 0, bytes, 0, NULL, NULL));
  CHECK(clFinish(queue));
  return buffer;
}

static inline cl_uint *map(cl_mem buffer, cl_map_flags flags, long bytes) {
  return made(clEnqueueMapBuffer(queue, buffer, CL_TRUE, flags, 0, bytes, 0, NULL, NULL, NULL));
}

static inline void unmap(cl_mem buffer, void *mapped) {
  CHECK(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
}

// Pinned memory with `numbers` in it. It lasts until the program ends.
static cl_mem pinner;
static cl_uint *pinned_memory;

static inline cl_uint *pinned(long bytes, cl_uint seed) {
  if (!pinner) {
    pinner = BUFFER(CL_MEM_ALLOC_HOST_PTR, bytes, NULL);
    pinned_memory = map(pinner, CL_MAP_READ | CL_MAP_WRITE, bytes);
  }
  return fill(pinned_memory, bytes, seed);
}

static inline void bind_add(cl_kernel kernel, cl_mem in, cl_mem out) {
  CHECK(clSetKernelArg(kernel, 0, sizeof in, &in));
  CHECK(clSetKernelArg(kernel, 1, sizeof out, &out));
}

static inline void bind(cl_kernel kernel, cl_mem data, cl_uint number) {
  CHECK(clSetKernelArg(kernel, 0, sizeof data, &data));
  CHECK(clSetKernelArg(kernel, 1, sizeof number, &number));
}

static inline void release(cl_mem buffer) { CHECK(clReleaseMemObject(buffer)); }

static inline void start_clock(void) { started = now(); }

static inline void stop_clock(void) { elapsed = now() - started; }

// Releases the result, and returns a checksum of its first bytes.
static inline cl_uint checksum(cl_mem result) {
  cl_uint head[64], sum = 0;
  READ(queue, result, CL_TRUE, sizeof head, head);
  release(result);
  for (int i = 0; i < 64; i++) {
    sum = sum * 31 + head[i];
  }
  return sum;
}

static cl_uint run(long size);

int main(int argc, char **argv) {
  start();
  queue = new_queue(0);
  program = made(clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL));
  CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
  cl_kernel *kernels[] = {&add, &stir, &stir_all, &count};
  const char *names[] = {"add", "stir", "stir_all", "count"};
  for (int i = 0; i < 4; i++) {
    *kernels[i] = made(clCreateKernel(program, names[i], NULL));
  }
  for (int repeats = argc > 2 ? atoi(argv[2]) : 1; repeats > 0; repeats--) {
    cl_uint sum = run(argc > 1 ? atol(argv[1]) : 1);
    printf("%ld %u\n", elapsed, sum);
  }
  if (pinner) {
    unmap(pinner, pinned_memory);
    CHECK(clFinish(queue));
    release(pinner);
  }
  for (int i = 0; i < 4; i++) {
    CHECK(clReleaseKernel(*kernels[i]));
  }
  CHECK(clReleaseProgram(program));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
}
