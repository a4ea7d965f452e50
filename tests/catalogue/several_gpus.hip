// Runs a kernel on every GPU. With an argument, block (2,0,0) then traps on the GPU of that index.
#include "catalogue.h"

__global__ void fill(int *out, int value) {
  if (value < 0 && blockIdx.x == 2 && threadIdx.x == 0) __builtin_trap(); // mark: fault
  out[blockIdx.x * 32 + threadIdx.x] = value;
}

int main(int argc, char **argv) {
  SAY("gpus=%d", gpu_count());
  for (int index = 0; index < gpu_count(); index++) {
    use_gpu(index);
    int result[128], *out = device_array<int>(128);
    LAUNCH(fill, 4, 32, out, index + 10);
    synchronize();
    copy(result, out, 128);
    for (int value : result) EXPECT(value == index + 10);
  }
  SAY("result=ok");
  if (argc > 1) {
    use_gpu(atoi(argv[1]));
    LAUNCH(fill, 4, 32, device_array<int>(128), -1);
    synchronize();
  }
}
