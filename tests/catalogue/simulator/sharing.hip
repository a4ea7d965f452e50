// Healthy: memory with more than one user. For plain HSA only.
//
// "ipc" hands a buffer to a second process, which doubles it. "fork" starts a child that exits at
// once. "sparse" touches both ends of a 6 GiB buffer.
#include "catalogue.h"

#include <initializer_list>
#include <sys/wait.h>

constexpr unsigned count = 64;

__global__ void number(unsigned *values) { values[threadIdx.x] = threadIdx.x; }
__global__ void twice(unsigned *values) { values[threadIdx.x] *= 2; }

void expect_multiples(const unsigned *values, unsigned factor) {
  unsigned result[count];
  copy(result, values, count);
  for (unsigned i = 0; i < count; i++) EXPECT(result[i] == factor * i);
}

void expect_clean_exit(pid_t child) {
  int status = -1;
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

void share_with_child() {
  const size_t size = 2 << 20;
  hsa_amd_ipc_memory_t handle;
  int channel[2];
  CHECK(pipe(channel));
  pid_t child = fork();
  if (child == 0) {
    close(channel[1]);
    void *values;
    EXPECT(read(channel[0], &handle, sizeof handle) == sizeof handle);
    CHECK(hsa_amd_ipc_memory_attach(&handle, size, 1, &gpu().agent, &values));
    // A buffer imported as a dma-buf is not mapped for the CPU.
    if (!getenv("HSA_ENABLE_IPC_MODE_LEGACY")) EXPECT(((unsigned *)values)[1] == 1);
    LAUNCH(twice, 1, count, (unsigned *)values);
    synchronize();
    CHECK(hsa_amd_ipc_memory_detach(values));
    exit(0);
  }
  unsigned *values = device_array<unsigned>(size / 4);
  LAUNCH(number, 1, count, values);
  synchronize();
  CHECK(hsa_amd_ipc_memory_create(values, size, &handle));
  EXPECT(write(channel[1], &handle, sizeof handle) == sizeof handle);
  expect_clean_exit(child);
  expect_multiples(values, 2);
}

void fork_midway() {
  unsigned *values = device_array<unsigned>(count);
  LAUNCH(number, 1, count, values);
  pid_t child = fork();
  if (child == 0) exit(0);
  expect_clean_exit(child);
  LAUNCH(twice, 1, count, values);
  expect_multiples(values, 2);
}

void touch_both_ends() {
  const size_t words = size_t(6) << 28;
  unsigned *values = device_array<unsigned>(words);
  for (unsigned *end : {values, values + words - count}) {
    LAUNCH(number, 1, count, end);
    expect_multiples(end, 1);
  }
}

int main(int, char **arguments) {
  if (!strcmp(arguments[1], "ipc")) share_with_child();
  else if (!strcmp(arguments[1], "fork")) fork_midway();
  else touch_both_ends();
  SAY("result=ok");
}
