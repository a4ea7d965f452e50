// Healthy: ROCm's device math library, held to the CPU's within a few units in the last place.
#include <hip/hip_runtime.h>

#include "catalogue.h"

using namespace std;

const int samples = 64, functions = 16;

template <class F> __host__ __device__ void evaluate(F x, F *results) {
  F all[functions] = {sin(x),       cos(x),      tan(x),         exp(x),
                      log(x),       log2(x),     pow(x, F(2.7)), atan2(x, F(3)),
                      tanh(x / 16), erf(x / 16), cbrt(x),        fmod(x, F(0.37)),
                      asin(x / 40), round(x),    hypot(x, F(2)), sin(x * F(1e20))};
  for (int i = 0; i < functions; i++) results[i] = all[i];
}

template <class F> __host__ __device__ F input(int sample) { return F(sample + 1) * F(0.4765625); }

template <class F> __global__ void math(F *results) {
  evaluate(input<F>(threadIdx.x), results + threadIdx.x * functions);
}

template <class F> void check(F tolerance) {
  F results[samples * functions], expected[functions];
  F *device_results = device_array<F>(samples * functions);
  math<<<1, samples>>>(device_results);
  synchronize();
  ::copy(results, device_results, samples * functions);
  for (int sample = 0; sample < samples; sample++) {
    evaluate(input<F>(sample), expected);
    for (int i = 0; i < functions; i++) {
      F got = results[sample * functions + i];
      bool is_close = fabs(got - expected[i]) <= tolerance * fabs(expected[i]);
      if (!is_close) fprintf(stderr, "function %d: %.17g, not %.17g\n", i, got, expected[i]);
      EXPECT(is_close);
    }
  }
}

int main() {
  check(1e-6f);
  check(2e-15);
  SAY("result=ok");
}
