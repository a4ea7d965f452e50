// A fault in a loop that is launched in the way of Kokkos 4, with the names that the agent knows it
// by. No package has Kokkos with HIP.
#include "catalogue.h"

__constant__ unsigned long kokkos_impl_hip_constant_memory_buffer[512];

extern "C" hipError_t hipMemcpyToSymbol(const void *symbol, const void *from, size_t size,
                                        size_t offset, hipMemcpyKind);

namespace Kokkos {
struct View {
  struct {
    double *m_impl_handle;
  } m_map;
  __device__ double &operator()(long index) const { return m_map.m_impl_handle[index]; }
};

namespace Impl {
template <class Functor> struct ParallelFor {
  Functor m_functor;
  struct {
    struct {
      void *m_space_instance;
    } m_space;
  } m_policy;
};

template <class Driver> __global__ void hip_parallel_launch_constant_memory() {
  ((const Driver *)kokkos_impl_hip_constant_memory_buffer)->m_functor(threadIdx.x);
}
} // namespace Impl

template <class Functor> void parallel_for(int count, Functor functor) {
  Impl::ParallelFor<Functor> driver{functor, {{&count}}};
  CHECK(hipMemcpyToSymbol(kokkos_impl_hip_constant_memory_buffer, &driver, sizeof driver, 0,
                          hipMemcpyHostToDevice));
  Impl::hip_parallel_launch_constant_memory<decltype(driver)><<<1, count>>>();
  synchronize();
}
} // namespace Kokkos

int main() {
  Kokkos::View density{{device_array<double>(64)}}, energy{{device_array<double>(128)}};
  long far = 1L << 32;
  Kokkos::parallel_for(64, [=] __device__(int index) {
    energy(index) = 2 * density(index + far); // mark: fault
  });
}
