// Mistakes in calls of Thrust. Usage: thrust CASE
#include <hip/hip_runtime.h>
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/gather.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/transform.h>

#include <string>
#include <vector>

struct Lookup {
  const float *table;
  __device__ float operator()(int index) const {
    return table[index * 100000L]; // mark: functor
  }
};

int main(int, char **arguments) {
  const std::string name = arguments[1];
  const int n = 2000;
  thrust::device_vector<int> map(n);
  thrust::device_vector<float> x(n, 1); // mark: allocate
  thrust::device_vector<float> y(n), empty;
  std::vector<float> on_host(n);
  thrust::sequence(map.rbegin(), map.rend());
  if (name == "gather") {
    map[1234] = 1 << 28;
    thrust::gather(map.begin(), map.end(), x.begin(), y.begin()); // mark: gather
  }
  if (name == "functor")
    thrust::transform(map.begin(), map.end(), y.begin(), Lookup{x.data().get()});
  if (name == "reduce")
    thrust::reduce(thrust::device, on_host.data(), on_host.data() + n); // mark: reduce
  if (name == "transform")
    thrust::transform(x.begin(), x.end(), empty.begin(), thrust::negate<float>()); // mark: transform
  return hipDeviceSynchronize();
}
