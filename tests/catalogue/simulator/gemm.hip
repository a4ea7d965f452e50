// Healthy: rocBLAS's sgemm, dgemm and hgemm equal the CPU's, exactly.
//
// The entries are small integers, so that every partial sum is exact even in half precision.
#include "catalogue.h"

#include <initializer_list>
#include <vector>

enum Operation { PLAIN = 111, TRANSPOSED = 112 };

template <class T>
using Gemm = int(void *handle, Operation of_a, Operation of_b, int m, int n, int k, const T *alpha,
                 const T *a, int a_stride, const T *b, int b_stride, const T *beta, T *c,
                 int c_stride);

extern "C" {
int rocblas_create_handle(void **handle);
int rocblas_destroy_handle(void *handle);
Gemm<_Float16> rocblas_hgemm;
Gemm<float> rocblas_sgemm;
Gemm<double> rocblas_dgemm;
}

// Column after column, with padding between, on the host and on the GPU.
template <class T> struct Matrix {
  int stride;
  bool is_transposed;
  std::vector<T> values;
  T *on_gpu;

  Matrix(int rows, int columns, Operation operation) : is_transposed(operation == TRANSPOSED) {
    stride = (is_transposed ? columns : rows) + 8;
    values.resize(stride * (is_transposed ? rows : columns));
    for (T &value : values) value = rand() % 3 - 1;
    on_gpu = device_array<T>(values.size());
    copy(on_gpu, values.data(), values.size());
  }

  ~Matrix() { device_free(on_gpu); }

  T &at(int row, int column) {
    return values[is_transposed ? row * stride + column : column * stride + row];
  }
};

template <class T>
void check(Gemm<T> *gemm, void *handle, Operation of_a, Operation of_b, int m, int n, int k) {
  const T alpha = 2, beta = -3;
  Matrix<T> a(m, k, of_a), b(k, n, of_b), c(m, n, PLAIN);
  CHECK(gemm(handle, of_a, of_b, m, n, k, &alpha, a.on_gpu, a.stride, b.on_gpu, b.stride, &beta,
             c.on_gpu, c.stride));
  for (int row = 0; row < m; row++) {
    for (int column = 0; column < n; column++) {
      double sum = 0;
      for (int i = 0; i < k; i++) sum += double(a.at(row, i)) * double(b.at(i, column));
      c.at(row, column) = double(alpha) * sum + double(beta) * double(c.at(row, column));
    }
  }
  // The padding too, which must be as it was.
  std::vector<T> result(c.values.size());
  copy(result.data(), c.on_gpu, result.size());
  EXPECT(result == c.values);
}

template <class T> void check_shapes(const char *name, Gemm<T> *gemm, void *handle) {
  const int shapes[][3] = {{3, 5, 7}, {64, 64, 64}, {127, 65, 33}, {256, 192, 320}};
  int count = 0;
  for (auto [m, n, k] : shapes)
    for (Operation of_a : {PLAIN, TRANSPOSED})
      for (Operation of_b : {PLAIN, TRANSPOSED}) check(gemm, handle, of_a, of_b, m, n, k), count++;
  SAY("%s=%d", name, count);
}

int main() {
  void *handle;
  CHECK(rocblas_create_handle(&handle));
  check_shapes("sgemm", rocblas_sgemm, handle);
  check_shapes("dgemm", rocblas_dgemm, handle);
  check_shapes("hgemm", rocblas_hgemm, handle);
  CHECK(rocblas_destroy_handle(handle));
}
