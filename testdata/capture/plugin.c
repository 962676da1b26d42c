// A library that links a loader which its host program knows nothing of, as Python modules do.
int clGetPlatformIDs(unsigned capacity, void *platforms, unsigned *count);

int list_platforms(unsigned capacity, void *platforms, unsigned *count) {
  return clGetPlatformIDs(capacity, platforms, count) != 0;
}
