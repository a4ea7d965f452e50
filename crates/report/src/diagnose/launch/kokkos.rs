//! How Kokkos passes a functor to its kernels (Kokkos `Kokkos_HIP_KernelLaunch.hpp`).

use super::dwarf;
use super::parameters::Parameter;
use crate::code::{Kernel, LoadedCode};

const LAUNCHER: &str = "Kokkos::Impl::hip_parallel_launch_constant_memory<";
const BUFFER: &str = "kokkos_impl_hip_constant_memory_buffer";
/// Its kernels' only parameter.
const DRIVER: &str = "driver";
/// Where the drivers keep the user's functor.
const FUNCTORS: [&str; 3] = [
    ".m_functor.",
    ".m_functor_reducer.m_functor.",
    ".m_functor_reducer.m_reducer.m_functor.",
];
/// Where they keep pointers to the host's objects, which no kernel follows.
const EXECUTION_SPACE: &str = ".m_policy.m_space.";
/// Where a view keeps its pointer.
const HANDLE: &str = ".m_map.m_impl_handle";

/// Whether a kernel takes a functor that is too large to be an argument from a variable.
pub fn reads_constant_memory(kernel: &Kernel) -> bool {
    (kernel.name.as_ref()).is_some_and(|name| name.contains(LAUNCHER))
}

/// That variable's address, and what it holds: the kernel's first template argument.
pub fn driver(code: &LoadedCode, kernel: &Kernel) -> Option<(u64, Parameter)> {
    let file = code.code_file(kernel.entry)?;
    let [buffer] = &file.variables_named(BUFFER)[..] else {
        return None;
    };
    let driver = Parameter {
        name: Some(DRIVER.to_owned()),
        ..dwarf::first_template_type(code, kernel.entry)?
    };
    (driver.size? <= buffer.size).then_some((buffer.address, driver))
}

/// A member of an argument as the user's code knows it: `rho.data()` for
/// `driver.m_functor.rho.m_map.m_impl_handle`.
pub fn member_name(argument: &str, path: &str) -> String {
    let own = (FUNCTORS.iter().filter(|_| argument == DRIVER)).find_map(|it| path.strip_prefix(it));
    let name = own.map_or_else(|| format!("{argument}{path}"), str::to_owned);
    match name.strip_suffix(HANDLE) {
        Some(view) => format!("{view}.data()"),
        None => name,
    }
}

/// Whether a member of an argument serves only the host's half of Kokkos.
pub fn is_for_host(argument: &str, path: &str) -> bool {
    argument == DRIVER && path.starts_with(EXECUTION_SPACE)
}
