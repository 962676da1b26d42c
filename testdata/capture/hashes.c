// Transfers whose hashes are known. A comment names what the line's call must have: lines with the
// same name have the same hash, other names differ, and `none` has no hash.
#include "setup.h"
#include <stdatomic.h>
#include <sys/mman.h>

enum { SIZE = 4096, LARGE = 32 << 20 };
static char a[SIZE], b[SIZE], zeros[SIZE], host[SIZE];
static cl_mem with_a, with_b, spare;

#define READ(buffer, blocks, to, event)                                                            \
  OK(clEnqueueReadBuffer(queue, buffer, blocks, 0, SIZE, to, 0, NULL, event))
#define WRITE(buffer, blocks, from)                                                                \
  OK(clEnqueueWriteBuffer(queue, buffer, blocks, 0, SIZE, from, 0, NULL, NULL))

static void *pages(size_t size) {
  return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void plain(void) {
  with_a = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, SIZE, a, NULL); // hash: a
  with_b = clCreateBuffer(context, 0, SIZE, NULL, NULL);                 // hash: none
  WRITE(with_b, CL_FALSE, b);                                            // hash: b
  WRITE(spare, CL_TRUE, zeros);                                          // hash: zeros uniform
  READ(with_a, CL_TRUE, host, NULL);                                     // hash: a
  READ(with_b, CL_TRUE, host, NULL);                                     // hash: b, before: a
  cl_event event;
  READ(with_a, CL_FALSE, host, &event); // hash: a, before: b
  OK(clWaitForEvents(1, &event));
}

static void not_final(void) {
  // The source is still to be filled.
  READ(with_b, CL_FALSE, host, NULL); // hash: b
  WRITE(spare, CL_FALSE, host);       // hash: none
  OK(clFinish(queue));

  // The second read lands on the first.
  READ(with_b, CL_FALSE, host, NULL); // hash: none
  READ(with_a, CL_FALSE, host, NULL); // hash: a
  OK(clFinish(queue));

  cl_event gate = clCreateUserEvent(context, NULL);
  OK(clEnqueueBarrierWithWaitList(queue, 1, &gate, NULL));
  WRITE(spare, CL_FALSE, host); // hash: none
  memcpy(host, b, SIZE);
  OK(clSetUserEventStatus(gate, CL_COMPLETE));
  OK(clFinish(queue));
  WRITE(spare, CL_FALSE, host); // hash: b
  OK(clFinish(queue));
}

static atomic_int reused;
static void CL_CALLBACK reuse(cl_event event, cl_int status, void *memory) {
  memset(memory, 1, SIZE);
  reused = event && status == CL_COMPLETE;
}

static void gone(void) {
  cl_event event;
  READ(with_a, CL_FALSE, host, &event); // hash: none
  OK(clSetEventCallback(event, CL_COMPLETE, reuse, host));
  OK(clFlush(queue));
  while (!reused)
    usleep(1000);
  OK(clFinish(queue));

  // The wait on another queue proves the read finished, and the memory is free to go.
  cl_command_queue other = clCreateCommandQueue(context, device, 0, NULL);
  void *memory = pages(SIZE);
  READ(with_a, CL_FALSE, memory, &event); // hash: a
  OK(clFlush(queue));
  OK(clEnqueueMarkerWithWaitList(other, 1, &event, NULL));
  OK(clFinish(other));
  munmap(memory, SIZE);
  OK(clFinish(queue));

  // This is wrong, but works.
  volatile char *watched = pages(SIZE);
  READ(with_a, CL_FALSE, (void *)watched, NULL); // hash: none
  OK(clFlush(queue));
  for (int patience = 0; patience < 500 && !watched[SIZE - 1]; patience++)
    usleep(10000);
  usleep(100000);
  if (watched[SIZE - 1])
    mprotect((void *)watched, SIZE, PROT_NONE);
  OK(clFinish(queue));
}

// Only the rows count, and not the gaps between them.
static void shapes(void) {
  static char wide[3 * SIZE];
  size_t zero[3] = {0}, at[3] = {8, 1, 0}, bytes[3] = {64, 64, 1}, pixels[3] = {16, 64, 1};
  memset(wide, 5, sizeof wide);
#define RECTANGLE CL_TRUE, zero, at, bytes, 0, 0, 128, 0, wide, 0, NULL, NULL
  OK(clEnqueueReadBufferRect(queue, with_a, RECTANGLE)); // hash: a
  OK(clEnqueueWriteBufferRect(queue, spare, RECTANGLE)); // hash: a
  cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
  cl_image_desc size = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = 64};
  cl_mem image = clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &size, b, NULL); // hash: b
#define PICTURE image, CL_FALSE, zero, pixels, 128, 0, wide, 0, NULL, NULL
  OK(clEnqueueReadImage(queue, PICTURE)); // hash: b
  OK(clFinish(queue));
}

static void large(void) {
  cl_mem buffer = new_buffer(LARGE);
  char *from = pages(LARGE), *to = pages(LARGE);
  from[1] = 1;
  OK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, LARGE, from, 0, NULL, NULL)); // hash: big
  from[LARGE / 3] = 1;
  OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, LARGE, from, 0, NULL, NULL)); // hash: edit
  OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, LARGE, to, 0, NULL, NULL));    // hash: edit
  OK(clFinish(queue));
}

// A sample decides which of these are worth a full hash.
static void sampled(void) {
  enum { MEDIUM = 1 << 20 };
  cl_mem buffer = new_buffer(MEDIUM);
  char *from = pages(MEDIUM), *to = pages(MEDIUM);
  for (int round = 0; round < 6; round++) {
    memset(from, round < 3 ? round + 1 : 9, MEDIUM / 2);
    OK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, MEDIUM, from, 0, NULL, NULL));
  }
  for (int round = 0; round < 3; round++) {
    to[0] = round == 2 ? 0 : to[0];
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, MEDIUM, to, 0, NULL, NULL));
  }
}

int main(void) {
  for (int i = 0; i < SIZE; i++)
    a[i] = (char)(1 + i % 251), b[i] = "private-buffer-text"[i % 19];
  set_up();
  spare = new_buffer(SIZE);
  plain();
  not_final();
  gone();
  shapes();
  large();
  sampled();
  return 0;
}
