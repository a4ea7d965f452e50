// Kernels whose reports depend on how a real machine behaves. The argument names the case.
#include "truth.h"

#include <signal.h>
#include <sys/mman.h>

constexpr long FAR = -(1L << 40);

__global__ void two_loads(float *out, const float *good, const float *bad) {
  const float first = good[threadIdx.x];
  const float second = bad[threadIdx.x]; // mark: second load
  out[threadIdx.x] = first * second;
}

void pair() {
  float *good = device_array<float>(64);
  expect("two_loads", "second load", "read", "null_pointer");
  for (unsigned thread = 0; thread < 64; thread++) guilty_at(thread, 64, (float *)nullptr + thread);
  truth_is_told();
  two_loads<<<1, 64>>>(good, good, nullptr);
}

__global__ void store(float *out, long shift) {
  out[shift + threadIdx.x] = 1; // mark: store
}

void expect_store(const char *cause, const float *at) {
  expect("store", "store", "write", cause);
  guilty_at(0, 1, at);
  truth_is_told();
}

void null_store() {
  expect_store("null_pointer", nullptr);
  store<<<1, 1>>>(nullptr, 0);
}

__global__ void innocent(volatile int *released) {
  while (!*released) {
  }
}

__global__ void guilty_of_nothing(volatile int *released) {
  while (*released != 7) {
  }
}

volatile int *flag() {
  int *flag;
  CHECK(hipHostMalloc(&flag, sizeof(int)));
  return *flag = 0, flag;
}

// The bad store's wave may end, and the next launch begin, before the driver hears of it.
void then_another() {
  float *out = device_array<float>(64);
  volatile int *open = flag(), *never = flag();
  expect_buffer(out);
  expect_store("underrun", out + FAR);
  innocent<<<1, 1>>>(open);
  store<<<1, 1>>>(out, FAR);
  innocent<<<1, 1>>>(never);
  *open = 1;
}

// With XNACK a GPU may use what `mmap` gives, up to its end and as it allows.
void host_pages(int protection, long shift, const char *cause) {
  float *pages = (float *)mmap(nullptr, 2 * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mprotect(pages, 4096, protection));
  expect_store(cause, pages + shift);
  store<<<1, 1>>>(pages, shift);
}
void in_host_pages() { host_pages(PROT_READ | PROT_WRITE, 0, "host_memory"); }
void past_host_pages() { host_pages(PROT_READ | PROT_WRITE, 1024, "overrun"); }
void read_only_host_pages() { host_pages(PROT_READ, 0, "read_only"); }

// The program is correct. The simulator is told to leave out the mapping of this size.
void lost_mapping() {
  float *lost = (float *)device_array<char>(6 << 20);
  expect_buffer(lost);
  expect_store("lost_mapping", lost + 5000);
  store<<<1, 1>>>(lost, 5000);
}

// The program is correct, but the compiler leaves the base register below the LDS aperture.
__global__ void peek(float *out, int back, bool is_shared) {
  __shared__ float tile[64];
  tile[threadIdx.x] = threadIdx.x;
  const float *from = is_shared ? tile : out;
  out[threadIdx.x] = from[1L - back]; // mark: peek
}

void flat_offset() { peek<<<1, 64>>>(device_array<float>(64), 1, true); }

// A dump saves the waves of one kernel, which ends. Another then runs for ever.
void dump_then_another() {
  volatile int *released = flag();
  innocent<<<2, 64>>>(released);
  usleep(100'000);
  raise(SIGQUIT);
  while (access("report.json", F_OK)) usleep(10'000);
  *released = 1;
  synchronize();
  guilty_of_nothing<<<1, 64>>>(released);
  SAY("launched=1");
}

void spin() { innocent<<<1, 64>>>(flag()); }

// Spins through a dump, and then ends.
void spin_through_dump() {
  volatile int *released = flag();
  innocent<<<1, 64>>>(released);
  usleep(100'000);
  raise(SIGQUIT);
  while (access("report.json", F_OK)) usleep(10'000);
  *released = 1;
}

__global__ void abort_wave() { __builtin_trap(); } // mark: trap

void trap() { abort_wave<<<1, 1>>>(); }

// As in a training loop, many launches are queued behind the bad one.
void far_ahead() {
  float *out = device_array<float>(64);
  volatile int *open = flag();
  innocent<<<1, 1>>>(open);
  store<<<1, 1>>>(out, FAR); // mark: far ahead
  for (int count = 0; count < 2000; count++) store<<<1, 1>>>(out, 0);
  *open = 1;
}

int main(int, char **argv) {
  CASE(pair);
  CASE(null_store);
  CASE(then_another);
  CASE(in_host_pages);
  CASE(past_host_pages);
  CASE(read_only_host_pages);
  CASE(lost_mapping);
  CASE(flat_offset);
  CASE(dump_then_another);
  CASE(spin);
  CASE(spin_through_dump);
  CASE(trap);
  CASE(far_ahead);
  synchronize(); // mark: synchronize
}
