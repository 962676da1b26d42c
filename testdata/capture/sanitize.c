// Faults that only `--sanitize` finds, each beside a legal form. It prints what it can see of its
// buffers, which must be the same with and without the checks.
#include "../programs/common.h"

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(int) };
static _Alignas(4096) int host[ITEMS], result[ITEMS];
static cl_command_queue queue;
static cl_kernel copy, count;

static const char *COPY = "kernel void copy(global int *in, global int *out, int shift) {"
                          "  out[get_global_id(0) + shift] = in[get_global_id(0)];"
                          "}";
static const char *COUNT = "kernel void count(global int *bins) { bins[get_global_id(0)] += 3; }";

#define RUN(kernel, items)                                                                         \
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){items}, NULL, 0, NULL, NULL))
#define READ(buffer)                                                                               \
  CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, BYTES, result, 0, NULL, NULL))

static cl_kernel copying(cl_mem in, cl_mem out, int shift) {
  CHECK(clSetKernelArg(copy, 0, sizeof in, &in));
  CHECK(clSetKernelArg(copy, 1, sizeof out, &out));
  CHECK(clSetKernelArg(copy, 2, sizeof shift, &shift));
  return copy;
}

static cl_mem filled(cl_mem_flags flags) {
  return new_buffer(flags | CL_MEM_COPY_HOST_PTR, BYTES, host);
}

static void overruns(void) {
  cl_mem in = filled(0), out = filled(0), hidden = filled(CL_MEM_HOST_NO_ACCESS);
  RUN(copying(in, out, 0), ITEMS);
  RUN(copying(in, out, 3), ITEMS);    // finding: up to 12 bytes past the end of its argument 1
  RUN(copying(in, hidden, 1), ITEMS); // finding: up to 4 bytes
  // A program that reads back what it has written too far gets its result.
  cl_mem small = new_buffer(0, BYTES / 2, NULL), back = filled(0);
  RUN(copying(in, small, 0), ITEMS); // finding: up to 2,048 bytes
  RUN(copying(small, back, 0), ITEMS);
  READ(back);
  printf("read back %d\n", result[ITEMS - 1]);
  cl_mem odd = new_buffer(0, BYTES - 1, NULL);
  RUN(copying(in, odd, 0), ITEMS); // finding: up to 1 byte
  // Only the last of many launches goes too far, but it has a new size.
  for (int round = 0; round <= 300; round++) {
    RUN(copying(in, back, 1), ITEMS - (round < 300)); // finding: up to 4 bytes
  }
}

static void patterns(void) {
  cl_mem in = filled(0), half = new_buffer(0, BYTES, NULL), out = new_buffer(0, BYTES, NULL);
  RUN(copying(in, half, 0), ITEMS / 2);
  READ(half); // finding: 2,048 bytes of this `clEnqueueReadBuffer`, from byte 2,048 on, were never
  RUN(copying(half, out, 0), ITEMS);
  READ(out); // finding: come from bytes of another buffer
  RUN(copying(in, out, 0), ITEMS);
  READ(out);

  cl_mem bins = new_buffer(0, BYTES, NULL);
  CHECK(clSetKernelArg(count, 0, sizeof bins, &bins));
  RUN(count, ITEMS);
  READ(bins); // finding: or only added to
}

static void host_arrays(void) {
  cl_mem data = new_buffer(CL_MEM_USE_HOST_PTR, BYTES, host);
  CHECK(clSetKernelArg(count, 0, sizeof data, &data));
  RUN(count, ITEMS);
  CHECK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, host, 0, NULL, NULL));
  host[0] = -1;
  CHECK(clEnqueueWriteBuffer(queue, data, CL_TRUE, 0, BYTES, host, 0, NULL, NULL));
  RUN(count, ITEMS);
  CHECK(clFinish(queue));
  host[0] = -2;
  RUN(count, ITEMS); // finding: without a map
  CHECK(clFinish(queue));
  CHECK(clReleaseMemObject(data));
}

static void read_only_parts(void) {
  cl_mem whole = filled(0), in = filled(0);
  cl_buffer_region halves[] = {{0, BYTES / 2}, {BYTES / 2, BYTES / 2}};
  cl_buffer_create_type type = CL_BUFFER_CREATE_TYPE_REGION;
  cl_mem first = clCreateSubBuffer(whole, CL_MEM_READ_ONLY, type, &halves[0], NULL);
  cl_mem second = clCreateSubBuffer(whole, 0, type, &halves[1], NULL);
  RUN(copying(first, second, 0), ITEMS / 2);
  RUN(copying(in, first, 1), 8); // finding: a `CL_MEM_READ_ONLY`
}

static void show(cl_mem buffer) {
  size_t size = 0, origin[3] = {8, 0, 0}, zero[3] = {0}, region[3] = {BYTES, 1, 1};
  cl_mem_flags flags = 0;
  void *pointer = NULL;
  clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, NULL);
  clGetMemObjectInfo(buffer, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
  clGetMemObjectInfo(buffer, CL_MEM_HOST_PTR, sizeof pointer, &pointer, NULL);
  printf("size %zu, flags %#x, pointer %d; past the end:", size, (int)flags, pointer != NULL);
  cl_int statuses[6] = {
      clEnqueueReadBuffer(queue, buffer, CL_TRUE, 4, BYTES, result, 0, NULL, NULL),
      clEnqueueFillBuffer(queue, buffer, host, 4, 0, BYTES + 4, 0, NULL, NULL),
      clEnqueueCopyBuffer(queue, filled(0), buffer, 0, 4, BYTES, 0, NULL, NULL),
      clEnqueueWriteBufferRect(queue, buffer, CL_TRUE, origin, zero, region, 0, 0, 0, 0, host, 0,
                               NULL, NULL)};
  clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 4, BYTES, 0, NULL, NULL, &statuses[4]);
  cl_buffer_region part = {0, BYTES + 4};
  clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &part, &statuses[5]);
  for (int i = 0; i < 6; i++) {
    printf(" %d", statuses[i]);
  }
  puts("");
}

// A check that waited for this launch would never return.
static void held_launch(void) {
  cl_mem in = filled(0), out = filled(0);
  cl_event gate = clCreateUserEvent(context, NULL);
  CHECK(clEnqueueMarkerWithWaitList(queue, 1, &gate, NULL));
  RUN(copying(in, out, 0), ITEMS);
  CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
  READ(out);
  printf("%d\n", result[ITEMS - 1]);
}

int main(int argc, char **argv) {
  start();
  queue = new_queue(0);
  copy = new_kernel(COPY, "copy");
  count = new_kernel(COUNT, "count");
  for (int i = 0; i < ITEMS; i++) {
    host[i] = i;
  }
  show(new_buffer(0, BYTES, NULL));
  show(new_buffer(CL_MEM_READ_ONLY, BYTES, NULL));
  show(new_buffer(CL_MEM_ALLOC_HOST_PTR, BYTES, NULL));
  show(filled(CL_MEM_WRITE_ONLY));
  held_launch();
  if (argc > 1 && strcmp(argv[1], "faults") == 0) {
    overruns();
    patterns();
    read_only_parts();
    host_arrays();
  }
  CHECK(clFinish(queue));
}
