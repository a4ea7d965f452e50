// Faulty: a device assertion fails in a function that the kernel calls, with HIP's own headers.
#include <hip/hip_runtime.h>

#include <assert.h>

#include "truth.h"

__device__ int token_at(const int *tokens, unsigned index, int vocabulary) {
  assert(tokens[index] < vocabulary); // mark: assertion
  return tokens[index];
}

__global__ void embed(const int *tokens, int *out, int vocabulary) {
  out[GLOBAL_INDEX] = token_at(tokens, GLOBAL_INDEX, vocabulary); // mark: call
}

int main() {
  int *tokens = device_array<int>(256), host_tokens[256] = {};
  host_tokens[128 + 101] = 50000;
  copy(tokens, host_tokens, 256);
  expect("embed", "assertion");
  guilty_at(128 + 101, 128, nullptr);
  truth_is_told();
  embed<<<2, 128>>>(tokens, device_array<int>(256), 32000);
  synchronize();
}
