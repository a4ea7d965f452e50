// Mistakes in OpenMP regions; this is C++, not HIP. Usage: openmp CASE
#include <stdlib.h>
#include <string.h>

void smooth(double *a, double *b, int n, long stride) {
#pragma omp target teams distribute parallel for map(to: a[0:n]) map(from: b[0:n]) // mark: region
  for (int i = 0; i < n; i++)
    b[i] = a[i * stride] + 1; // mark: stride
}

void fill(double *a, int n) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++)
    a[i] = i; // mark: unmapped
}

struct Grid {
  double *cells;
  int n;
};

void clear(Grid grid) {
#pragma omp target map(to: grid) // mark: map
  grid.cells[grid.n - 1] = 0; // mark: shallow
}

#pragma omp declare target
__attribute__((noinline)) double element(double *a, long index) {
  return a[index]; // mark: sum
}
#pragma omp end declare target

// The host's call of the second region gets the line before it.
double sum_up(double *a, long stride) {
#pragma omp target enter data map(to: a[0:64])
#pragma omp target
  a[0] = 2;
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+: sum) // mark: pragma of sum
  for (int i = 0; i < 64; i++)
    sum += element(a, i * stride);
  return sum;
}

void in_task(double *a) {
#pragma omp target nowait // mark: pragma of task
  a[0] = 1; // mark: task
#pragma omp taskwait
}

int main(int, char **arguments) {
  const int n = 64;
  double *a = (double *)calloc(n, sizeof *a), *b = (double *)calloc(n, sizeof *b);
  if (!strcmp(arguments[1], "stride")) smooth(a, b, n, 1L << 30);
  if (!strcmp(arguments[1], "unmapped")) fill(a, n);
  if (!strcmp(arguments[1], "shallow")) clear({a, n});
  if (!strcmp(arguments[1], "sum")) return sum_up(a, 1L << 32);
  if (!strcmp(arguments[1], "task")) in_task(a);
}
