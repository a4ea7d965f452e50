// Gives rocBLAS an array of the host's.
#include "catalogue.h"

extern "C" {
int rocblas_create_handle(void **handle);
int rocblas_sscal(void *handle, int n, const float *alpha, float *x, int step);
}

int main() {
  void *handle;
  const float alpha = 2;
  float *x = (float *)calloc(64, sizeof *x);
  CHECK(rocblas_create_handle(&handle));
  CHECK(rocblas_sscal(handle, 64, &alpha, x, 1)); // mark: call
  synchronize();
}
