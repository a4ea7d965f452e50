// Healthy: a kernel changes variables of every kind, whose shadows on the host stay as they were.
#include "catalogue.h"

struct Settings {
  int steps;
  float scale[2];
  unsigned verbose : 1;
};

__device__ int counter = 1;
__device__ double table[40000];
__device__ Settings settings, *current;
__device__ float *heap;
__constant__ int limit = 12;
__attribute__((managed)) int shared_total = 2;
namespace stats {
__device__ unsigned größe;
}
static __device__ short hidden;

__device__ void count() {
  counter += 41; // mark: helper
}

__global__ void update(float *buffer, int gpu) {
  count(); // mark: kernel
  table[39999] = 2.5;
  settings = {limit + gpu, {0.5f, 1.5f}, 1};
  current = &settings;
  heap = buffer;
  heap[3] = 7.25f;
  shared_total = 9;
  stats::größe = 255;
  hidden -= 3;
}

template <class Body> __global__ void for_each(Body body) { body(); }

extern "C" __attribute__((noinline)) void checkpoint() { asm volatile(""); }

int main() { // mark: header
  for (int gpu = 0; gpu < gpu_count(); gpu++) {
    use_gpu(gpu);
    float *buffer = device_array<float>(4);
    update<<<1, 1>>>(buffer, gpu); // mark: host
    for_each<<<1, 1>>>([=] __device__() {
      buffer[0] = 1; // mark: lambda
    });
    // mark: comment
    synchronize();
  }
  checkpoint();
  SAY("result=ok");
}
