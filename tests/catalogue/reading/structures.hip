// Pointers that reach a kernel inside a structure or a lambda. Usage: structures CASE
#include "catalogue.h"

template <class Body> __global__ void for_each(Body body) { body(threadIdx.x); }

struct Matrix {
  int rows;
  float *values;
  int *columns;
  float *scales;
};

struct Empty {};

struct Weight {
  float value;
};

__global__ void multiply(Matrix matrix, float *out, Empty tag, Weight weight) {
  out[threadIdx.x] = matrix.values[matrix.columns[threadIdx.x]] * matrix.scales[threadIdx.x];
}

// Only the host constructs one, so only the host's debug info has its members.
class View {
  long count;
  double *data;

public:
  View(long count = 64) : count(count), data(device_array<double>(count)) {}
  __device__ double &operator()(long index) const { return data[index]; }
};

struct Fields {
  View views[40];
  long shift = 1L << 32;
  __device__ void operator()(int index) const { views[27](index + shift) = views[3](index); }
};

// Its constructor is another source file's, so neither half of this one describes it.
struct Ends {
  float *from, *to;
  Ends();
};

__global__ void transfer(Ends ends) { *ends.to = *ends.from; }

__attribute__((noinline)) void beside_a_namesake(const Ends &ends) {
  struct Ends {
    float *weights, *bias;
  } local{};
  asm volatile("" : : "r"(&local));
  transfer<<<1, 1>>>(ends);
}

struct __attribute__((packed)) Packed {
  char tag;
  float *data;
};

__global__ void unpack(Packed packed, float *out) { *out = *packed.data; }

int main(int, char **arguments) {
  auto is = [&](const char *name) { return !strcmp(arguments[1], name); };
  float *out = device_array<float>(64);
  if (is("structure")) {
    Matrix matrix{64, device_array<float>(100), device_array<int>(64), nullptr};
    CHECK(hipMemset(matrix.columns, 0, 64 * sizeof(int)));
    multiply<<<1, 64>>>(matrix, out, Empty{}, Weight{1});
  }
  if (is("lambda")) {
    View density(128);
    long far = 1L << 32;
    for_each<<<1, 64>>>([=] __device__(int index) { out[index] = density(index + far); });
  }
  float *ends[] = {out, nullptr};
  if (is("namesake")) beside_a_namesake(*(Ends *)ends);
  if (is("packed")) unpack<<<1, 1>>>(Packed{1, nullptr}, out);
  if (is("many")) for_each<<<1, 64>>>(Fields{});
  synchronize();
}
