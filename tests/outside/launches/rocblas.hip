// Healthy: calls many of rocBLAS's routines on small operands. Usage: rocblas PART PARTS
#include "catalogue.h"

#include <dlfcn.h>
#include <string>
#include <vector>

extern "C" int rocblas_create_handle(void **handle);

enum { PLAIN = 111, TRANSPOSED, UPPER = 121, LOWER, NON_UNIT = 131, LEFT = 141, RIGHT };
constexpr int N = 48, LENGTH = 1500;

static void *handle;
static int part, parts, calls;

// Calls `rocblas_NAME`, if that falls to this part.
template <class... Arguments> void blas(const std::string &name, Arguments... arguments) {
  if (calls++ % parts != part) return;
  auto routine = (int (*)(void *, Arguments...))dlsym(RTLD_DEFAULT, ("rocblas_" + name).c_str());
  EXPECT(routine);
  CHECK(routine(handle, arguments...));
  synchronize();
}

template <class T> T *filled(size_t count) {
  std::vector<T> values(count);
  for (size_t index = 0; index < count; index++) values[index] = T(1 + index % 7) / 8;
  T *array = device_array<T>(count);
  copy(array, values.data(), count);
  return array;
}

template <class T> void routines(const std::string &type) {
  T *a = filled<T>(N * N), *b = filled<T>(N * N), *c = filled<T>(N * N);
  T *x = filled<T>(LENGTH), *y = filled<T>(LENGTH);
  T alpha = 0.5, beta = 0.25, result, rotation[5] = {-1, 1, 0.5, 0.25, 1};
  int position;
  blas(type + "axpy", LENGTH, &alpha, x, 1, y, 1);
  blas(type + "axpy", LENGTH / 3, &alpha, x, 2, y, 3);
  blas(type + "scal", LENGTH, &alpha, x, 1);
  blas(type + "copy", LENGTH / 2, x, 2, y, 1);
  blas(type + "swap", LENGTH, x, 1, y, 1);
  blas(type + "dot", LENGTH, x, 1, y, 1, &result);
  blas(type + "dot", LENGTH / 2, x, 2, y, 1, &result);
  blas(type + "asum", LENGTH, x, 1, &result);
  blas(type + "nrm2", LENGTH, x, 1, &result);
  blas("i" + type + "amax", LENGTH, x, 1, &position);
  blas(type + "rot", LENGTH, x, 1, y, 1, &alpha, &beta);
  blas(type + "rotm", LENGTH, x, 1, y, 1, rotation);
  blas(type + "gemv", PLAIN, N, N, &alpha, a, N, x, 1, &beta, y, 1);
  blas(type + "gemv", TRANSPOSED, N, N, &alpha, a, N, x, 1, &beta, y, 1);
  blas(type + "gbmv", PLAIN, N, N, 3, 4, &alpha, a, N, x, 1, &beta, y, 1);
  blas(type + "symv", UPPER, N, &alpha, a, N, x, 1, &beta, y, 1);
  blas(type + "sbmv", LOWER, N, 5, &alpha, a, N, x, 1, &beta, y, 1);
  blas(type + "spmv", UPPER, N, &alpha, a, x, 1, &beta, y, 1);
  blas(type + "trmv", UPPER, PLAIN, NON_UNIT, N, a, N, x, 1);
  blas(type + "tpmv", LOWER, PLAIN, NON_UNIT, N, a, x, 1);
  blas(type + "tbmv", UPPER, PLAIN, NON_UNIT, N, 5, a, N, x, 1);
  blas(type + "trsv", LOWER, PLAIN, NON_UNIT, N, a, N, x, 1);
  blas(type + "tpsv", UPPER, PLAIN, NON_UNIT, N, a, x, 1);
  blas(type + "tbsv", LOWER, PLAIN, NON_UNIT, N, 5, a, N, x, 1);
  blas(type + "ger", N, N, &alpha, x, 1, y, 1, c, N);
  blas(type + "syr", UPPER, N, &alpha, x, 1, c, N);
  blas(type + "syr2", LOWER, N, &alpha, x, 1, y, 1, c, N);
  blas(type + "spr", UPPER, N, &alpha, x, 1, c);
  blas(type + "spr2", LOWER, N, &alpha, x, 1, y, 1, c);
  blas(type + "geam", PLAIN, TRANSPOSED, N, N, &alpha, a, N, &beta, b, N, c, N);
  blas(type + "dgmm", RIGHT, N, N, a, N, x, 1, c, N);
  blas(type + "symm", LEFT, UPPER, 24, 24, &alpha, a, N, b, N, &beta, c, N);
  blas(type + "syrk", UPPER, PLAIN, 24, 24, &alpha, a, N, &beta, c, N);
  blas(type + "trmm", LEFT, UPPER, PLAIN, NON_UNIT, 24, 24, &alpha, a, N, b, N, c, N);
  blas(type + "trsm", LEFT, LOWER, PLAIN, NON_UNIT, 24, 24, &alpha, a, N, b, N);
  blas(type + "trtri", UPPER, NON_UNIT, 16, a, N, c, N);
  for (int of_a : {PLAIN, TRANSPOSED})
    for (int of_b : {PLAIN, TRANSPOSED})
      blas(type + "gemm", of_a, of_b, N, N - 8, N, &alpha, a, N, b, N, &beta, c, N);
  // So that the next type's routines fall to other parts.
  calls++;
}

int main(int count, char **arguments) {
  EXPECT(count == 3);
  part = atoi(arguments[1]), parts = atoi(arguments[2]);
  CHECK(rocblas_create_handle(&handle));
  routines<float>("s");
  routines<double>("d");
}
