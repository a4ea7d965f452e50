// The host side of the generated faulty kernels, which tests/e2e/diagnosis/generator.rs writes.
#pragma once

#include "truth.h"

typedef int int4_t __attribute__((ext_vector_type(4)));

constexpr unsigned MAX_THREADS = 8192;
// So many of the widest elements fill the one page that is sure to be unmapped beside a buffer.
constexpr int SPAN = 256;

// What every generated kernel takes, as separate arguments or as this.
struct Inputs {
  int *sink;
  char *victim;
  char *const *victims;
  const int *table;
  const float *weights;
  int first_guilty;
  int scale;
  long excess;
  int rounds;
};

#define PARAMETERS                                                                                 \
  int *sink, char *victim, char *const *victims, const int *table, const float *weights,           \
      int first_guilty, int scale, long excess, int rounds
#define ARGUMENTS(in)                                                                              \
  in.sink, in.victim, in.victims, in.table, in.weights, in.first_guilty, in.scale, in.excess,      \
      in.rounds
#define UNPACK(in)                                                                                 \
  auto [sink, victim, victims, table, weights, first_guilty, scale, excess, rounds] = in

enum Bug { null_pointer, use_after_free, overrun, underrun, host_memory, wild, aperture };

// A launch whose grid need not be a multiple of its blocks.
struct Shape {
  dim3 grid, block;

  unsigned threads() const { return grid.x * grid.y * grid.z; }

  void blame(unsigned id, const void *address) const {
    dim3 at(id % grid.x, id / grid.x % grid.y, id / grid.x / grid.y);
    guilty(dim3(at.x / block.x, at.y / block.y, at.z / block.z),
           dim3(at.x % block.x, at.y % block.y, at.z % block.z), address);
  }

  hsa_kernel_dispatch_packet_t packet(const char *kernel) const {
    hsa_kernel_dispatch_packet_t packet = dispatch_packet(kernel, 1, block);
    packet.grid_size_x = grid.x;
    packet.grid_size_y = grid.y;
    packet.grid_size_z = grid.z;
    // Room for the calls of unoptimised code, whose depth the compiler does not state.
    packet.private_segment_size += packet.private_segment_size ? 256 : 0;
    return packet;
  }
};

// `excess`, in elements, takes an index below SPAN out of a good buffer.
inline Inputs prepare(Bug bug, size_t element, int first_guilty, int scale, int rounds) {
  int *table = host_array<int>(MAX_THREADS);
  float *weights = host_array<float>(MAX_THREADS);
  for (unsigned index = 0; index < MAX_THREADS; index++) {
    table[index] = index * 2654435761u >> 23;
    weights[index] = table[index] % 7 - 3.5f;
  }
  Inputs in = {device_array<int>(2 * MAX_THREADS), nullptr, nullptr, table, weights,
               first_guilty, scale, 0, rounds};
  char **victims = host_array<char *>(4);
  char *buffer = device_array<char>(LONE_BYTES);
  if (bug == overrun) in.excess = LONE_BYTES / element;
  if (bug == underrun) in.excess = -SPAN;
  if (bug == use_after_free || bug == overrun || bug == underrun) expect_buffer(in.victim = buffer);
  if (bug == host_memory) in.victim = (char *)aligned_alloc(64, 64 << 10);
  if (bug == wild) in.victim = (char *)0x2badbad00000;
  if (bug == aperture) in.victim = (char *)0xdeadbeefdead0000;
  for (int index = 0; index < 4; index++) victims[index] = in.victim;
  in.victims = victims;
  return in;
}
