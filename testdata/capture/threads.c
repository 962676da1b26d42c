// Four threads that share nothing, for ThreadSanitizer. With an argument, they race on a counter.
#include "setup.h"
#include <pthread.h>

static int counter;

static void *work(void *races) {
  for (int i = 0; i < 50; i++) {
    cl_uint units;
    OK(clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL));
    if (races)
      counter++;
  }
  return NULL;
}

int main(int count, char **arguments) {
  set_up();
  pthread_t threads[4];
  for (int i = 0; i < 4; i++)
    pthread_create(&threads[i], NULL, work, count > 1 ? arguments[1] : NULL);
  for (int i = 0; i < 4; i++)
    pthread_join(threads[i], NULL);
  return 0;
}
