// Shares a buffer of BYTES with a child, which checks its contents and then runs a kernel that
// traps. The parent is healthy.
#include "catalogue.h"

#include <sys/wait.h>

__global__ void stop(int) { __builtin_trap(); }

void import(int channel, size_t size, const char *expected) {
  hsa_amd_ipc_memory_t handle;
  if (read(channel, &handle, sizeof handle) != sizeof handle) exit(0);
  void *buffer;
  CHECK(hsa_amd_ipc_memory_attach(&handle, size, 1, &gpu().agent, &buffer)); // mark: imported
  char *found = host_array<char>(size);
  copy(found, (char *)buffer, size);
  SAY("imported=%p\ncontents=%s", buffer, memcmp(found, expected, size) ? "wrong" : "right");
  LAUNCH(stop, 1, 1, 0);
  synchronize();
}

int main(int, char **arguments) {
  size_t size = atol(arguments[1]);
  char *contents = (char *)malloc(size);
  for (size_t n = 0; n < size; n++) contents[n] = n % 251;
  int channel[2];
  CHECK(pipe(channel));
  if (!fork()) {
    close(channel[1]);
    import(channel[0], size, contents);
  }
  char *buffer = device_array<char>(size);
  copy(buffer, contents, size);
  hsa_amd_ipc_memory_t handle;
  bool shared = hsa_amd_ipc_memory_create(buffer, size, &handle) == HSA_STATUS_SUCCESS;
  SAY("shared=%d", shared);
  if (shared) EXPECT(write(channel[1], &handle, sizeof handle) == sizeof handle);
  close(channel[1]);
  wait(nullptr);
}
