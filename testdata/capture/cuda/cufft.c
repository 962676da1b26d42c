// A stand-in for cuFFT, whose plans hold device memory.
#include "driver.h"

static void *tables[8];
static int plans;

int cufftPlan2d(int *plan, int rows, int columns, int type) {
  *plan = ++plans;
  return cuMemAlloc_v2(&tables[*plan], rows * columns + type);
}

int cufftDestroy(int plan) { return cuMemFree_v2(tables[plan]); }
