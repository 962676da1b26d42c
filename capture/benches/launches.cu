// Prints the nanoseconds per launch in a loop of tiny ones, with a download after every hundredth.
#include <chrono>
#include <cstdio>

__global__ void count(int *total, int step) { *total += step; }

int main() {
  constexpr int WARM_UP = 2000, LAUNCHES = 50000;
  int *total, result = 0;
  cudaMalloc(&total, sizeof result);
  cudaMemset(total, 0, sizeof result);
  auto start = std::chrono::steady_clock::now();
  for (int done = 1; done <= WARM_UP + LAUNCHES; done++) {
    count<<<1, 1>>>(total, 1);
    if (done % 100 == 0) {
      cudaMemcpy(&result, total, sizeof result, cudaMemcpyDeviceToHost);
    }
    if (done == WARM_UP) {
      start = std::chrono::steady_clock::now();
    }
  }
  std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start;
  printf("%ld\n", elapsed.count() / LAUNCHES);
  return result != WARM_UP + LAUNCHES;
}
