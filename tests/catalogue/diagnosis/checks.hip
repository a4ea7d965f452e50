// Faulty: a kernel ends itself, by HIP's own abort or assert. The argument names why.
#include <hip/hip_runtime.h>

#include <assert.h>

#include "truth.h"

// Tokens from 0 to 63, but for that of thread 37.
long *tokens_with(long bad, const char *kernel, const char *mark) {
  long tokens[64];
  for (int index = 0; index < 64; index++) tokens[index] = index;
  tokens[37] = bad;
  long *on_gpu = uploaded(tokens);
  SAY("input=%p", on_gpu + 37);
  expect(kernel, mark);
  guilty_at(37, 64, nullptr);
  truth_is_told();
  return on_gpu;
}

__global__ void embed(float *out, const long *tokens, long vocabulary) {
  long token = tokens[threadIdx.x];
  if (token < 0 || token >= vocabulary) abort(); // mark: abort
  out[threadIdx.x] = token;
}

void embed_with(long bad) {
  embed<<<1, 64>>>(device_array<float>(64), tokens_with(bad, "embed", "abort"), 100);
}

void too_large() { embed_with(50257); }
void negative() { embed_with(-100); }

__global__ void embed_asserting(float *out, const long *tokens, long vocabulary) {
  long token = tokens[threadIdx.x];
  assert(token < vocabulary); // mark: assert
  out[threadIdx.x] = token;
}

void asserted() {
  long *tokens = tokens_with(50257, "embed_asserting", "assert");
  embed_asserting<<<1, 64>>>(device_array<float>(64), tokens, 100);
}

// Its comparisons are over before the trap, and have no part in it.
__global__ void unfinished(volatile float *out, const long *tokens, long vocabulary) {
  long token = tokens[threadIdx.x];
  if (token < vocabulary) out[threadIdx.x] = token;
  abort(); // mark: unconditional
}

void unconditional() {
  long *tokens = tokens_with(50257, "unfinished", "unconditional");
  for (unsigned thread = 0; thread < 64; thread++) guilty_at(thread, 64, nullptr);
  truth_is_told();
  unfinished<<<1, 64>>>(device_array<float>(64), tokens, 100);
}

int main(int argc, char **argv) {
  EXPECT(argc > 1);
  CASE(too_large);
  CASE(negative);
  CASE(asserted);
  CASE(unconditional);
  synchronize();
}
