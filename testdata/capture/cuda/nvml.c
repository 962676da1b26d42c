// A stand-in for NVML, whose GPU is too hot and has three processes.
#include <stdio.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { THERMAL_SLOWDOWN = 0x20, INSUFFICIENT_SIZE = 7 };

int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = 1, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *device) { return *device = 1, 0; }
int nvmlDeviceGetClockInfo(long device, int clock, unsigned *mhz) { return *mhz = 900, 0; }

int nvmlDeviceGetUUID(long device, char *text, unsigned size) {
  strcpy(text, "GPU-01010101-0101-0101-0101-010101010101");
  return 0;
}

int nvmlDeviceGetCurrentClocksEventReasons(long device, unsigned long *reasons) {
  return *reasons = THERMAL_SLOWDOWN, 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(long device, unsigned *count, void *processes) {
  // The program that is being watched may end now.
  fclose(fopen("stop", "w"));
  return *count = 3, INSUFFICIENT_SIZE;
}
