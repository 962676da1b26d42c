// A stand-in for CUPTI. Like the real one, it has one subscriber at a time, tells correlation ids
// in a callback, and hands over its records late.
#include "driver.h"

#include <pthread.h>
#include <string.h>
#include <time.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { INVALID_PARAMETER = 1, NO_MORE_RECORDS = 12, MULTIPLE_SUBSCRIBERS = 39 };
enum { RECORD_SIZE = 128, KERNEL = 10, DURATION = 700 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void (*subscriber)(void *, unsigned, unsigned, void *);
static void (*request)(char **, size_t *, size_t *);
static void (*complete)(void *, unsigned, char *, size_t, size_t);
static uint64_t enabled_kinds;
static uint32_t correlation;
static char *buffer;
static size_t size, used;

// This clock is not the recorder's.
int cuptiGetTimestamp(uint64_t *now) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  *now = time.tv_sec * 1000000000ul + time.tv_nsec;
  return SUCCESS;
}

static void hand_over(void) {
  if (buffer) {
    complete(NULL, 0, buffer, size, used);
  }
  buffer = NULL, size = used = 0;
}

static void add_record(unsigned kind) {
  size_t max_records;
  if (used + RECORD_SIZE > size) {
    hand_over();
    request(&buffer, &size, &max_records);
  }
  char *record = memset(buffer + used, 0, RECORD_SIZE);
  uint64_t *times = (uint64_t *)(record + 16);
  cuptiGetTimestamp(&times[0]);
  times[1] = times[0] + DURATION;
  *(uint32_t *)record = kind;
  *(uint32_t *)(record + (kind == KERNEL ? 92 : 44)) = correlation;
  used += RECORD_SIZE;
}

static void on_command(unsigned kind) {
  pthread_mutex_lock(&lock);
  uint32_t callback_data[20] = {[16] = ++correlation};
  if (subscriber) {
    subscriber(NULL, 1, 1, callback_data);
  }
  if (enabled_kinds >> kind & 1) {
    add_record(kind);
  }
  pthread_mutex_unlock(&lock);
}

static void on_runtime_launch(void *data) { subscriber(NULL, 2, 211, data); }

int cuptiSubscribe(void **handle, void *callback, void *data) {
  if (subscriber) {
    return MULTIPLE_SUBSCRIBERS;
  }
  *handle = subscriber = callback;
  stand_in_tool = on_command, stand_in_runtime_tool = on_runtime_launch;
  return SUCCESS;
}

int cuptiUnsubscribe(void *handle) {
  subscriber = NULL;
  return SUCCESS;
}

int cuptiGetCallbackName(unsigned domain, unsigned id, const char **name) {
  *name = "cuLaunchKernel";
  return id == 1 ? SUCCESS : INVALID_PARAMETER;
}

int cuptiEnableCallback(unsigned enable, void *handle, unsigned domain, unsigned id) {
  return SUCCESS;
}

int cuptiActivityRegisterCallbacks(void *on_request, void *on_completion) {
  request = on_request, complete = on_completion;
  return SUCCESS;
}

int cuptiActivityEnable(unsigned kind) {
  enabled_kinds |= 1ul << kind;
  return SUCCESS;
}

int cuptiActivityDisable(unsigned kind) {
  enabled_kinds &= ~(1ul << kind);
  return SUCCESS;
}

int cuptiActivityFlushAll(unsigned flags) {
  pthread_mutex_lock(&lock);
  hand_over();
  pthread_mutex_unlock(&lock);
  return SUCCESS;
}

int cuptiActivityGetNextRecord(char *records, size_t length, char **record) {
  *record = *record ? *record + RECORD_SIZE : records;
  return *record < records + length ? SUCCESS : NO_MORE_RECORDS;
}
