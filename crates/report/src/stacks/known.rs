//! The libraries that need no option, and how each is recognised.

/// The interpreter and its standard library.
pub const PYTHON: &str = "python";
pub const TORCH: &str = "torch";
pub const TORCH_COMPILE: &str = "torch.compile";
pub const TRITON: &str = "triton";
pub const CUPY: &str = "cupy";
pub const OPENMP: &str = "OpenMP";
/// What stands between any code and the GPU, or between any two languages.
pub const RUNTIME: &str = "runtime";

/// Libraries that launch kernels which their caller wrote.
pub const LAUNCHERS: [&str; 5] = [PYTHON, TORCH_COMPILE, TRITON, OPENMP, CUPY];

/// Libraries that applications are written with, and whose frames say least.
pub const FRAMEWORKS: [&str; 6] = [PYTHON, TORCH, TORCH_COMPILE, TRITON, CUPY, "std"];

/// Directories that hold no code of the user's. A version may follow, as in `/opt/rocm-6.3.3`.
pub const SYSTEM_DIRECTORIES: [&str; 9] = [
    "/lib",
    "/lib64",
    "/opt/cray",
    "/opt/rocm",
    "/usr/include",
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/cuda",
    "/usr/local/include",
];

/// Parts of a source file's path, wherever the library is installed.
pub const SOURCES: [(&str, &str); 19] = [
    ("/include/c++/", "std"),
    ("/lib/gcc/", "std"),
    ("/lib/clang/", "clang"),
    (HIP_HEADERS[0], "hip"),
    (HIP_HEADERS[1], "hip"),
    ("/include/thrust/", "thrust"),
    ("/include/rocprim/", "rocprim"),
    ("/include/hipcub/", "hipcub"),
    ("/include/rocrand/", "rocrand"),
    ("/include/rocwmma/", "rocwmma"),
    ("/include/ck/", "ck"),
    ("/include/ck_tile/", "ck"),
    ("/include/RAJA/", "RAJA"),
    ("/include/ATen/", TORCH),
    ("/include/c10/", TORCH),
    ("/include/pybind11/", "pybind11"),
    ("/Eigen/src/", "Eigen"),
    ("/desul/atomics/", "Kokkos"),
    ("/aten/src/ATen/", TORCH),
];

/// HIP's own headers. A project may have an `include/hip` too.
pub const HIP_HEADERS: [&str; 2] = ["/include/hip/amd_detail/", "/include/hip/hip_"];

/// Starts of the names of `.hpp` files.
pub const HEADERS: [(&str, &str); 2] = [("Kokkos_", "Kokkos"), ("KokkosExp_", "Kokkos")];

/// Starts of functions' names.
pub const FUNCTIONS: [(&str, &str); 27] = [
    ("std::", "std"),
    ("__gnu_cxx::", "std"),
    ("boost::", "boost"),
    ("Eigen::", "Eigen"),
    ("thrust::", "thrust"),
    ("rocprim::", "rocprim"),
    ("hipcub::", "hipcub"),
    ("rocwmma::", "rocwmma"),
    ("Kokkos::", "Kokkos"),
    ("desul::", "Kokkos"),
    ("RAJA::", "RAJA"),
    ("camp::", "RAJA"),
    ("umpire::", "umpire"),
    ("at::", TORCH),
    ("c10::", TORCH),
    ("torch::", TORCH),
    ("pybind11::", "pybind11"),
    ("ompx::", OPENMP),
    ("__kmp_", OPENMP),
    ("__kmpc_", OPENMP),
    ("__tgt_", OPENMP),
    ("__assert_fail", "hip"),
    ("__device_stub__", "hip"),
    ("__hip_", "hip"),
    ("__ockl_", "hip"),
    ("__ocml_", "hip"),
    ("__libc_", RUNTIME),
];

/// Starts of modules' file names. They are spelled out, so that `librocket.so` stays the user's.
pub const MODULES: [(&str, &str); 44] = [
    ("libpython3", PYTHON),
    ("libtorch.", TORCH),
    ("libtorch_", TORCH),
    ("libc10.", TORCH),
    ("libc10_", TORCH),
    ("hip_utils", TRITON),
    ("__triton_launcher", TRITON),
    ("libomp.", OPENMP),
    ("libomptarget", OPENMP),
    ("libgomp", OPENMP),
    ("libiomp5", OPENMP),
    ("libkokkos", "Kokkos"),
    ("libMIOpen", "MIOpen"),
    ("librccl", "rccl"),
    ("libnccl", "nccl"),
    ("librocalution", "rocalution"),
    ("librocblas", "rocblas"),
    ("librocfft", "rocfft"),
    ("librocrand", "rocrand"),
    ("librocshmem", "rocshmem"),
    ("librocsolver", "rocsolver"),
    ("librocsparse", "rocsparse"),
    ("libhipblas", "hipblas"),
    ("libhipfft", "hipfft"),
    ("libhiprand", "hiprand"),
    ("libhipsolver", "hipsolver"),
    ("libhipsparse", "hipsparse"),
    ("libhiptensor", "hiptensor"),
    ("libcublas", "cublas"),
    ("libmpi.", "mpi"),
    ("libstdc++.", "std"),
    ("libc++.", "std"),
    ("libamdhip64", RUNTIME),
    ("libhiprtc", RUNTIME),
    ("libhsa-runtime64", RUNTIME),
    ("librocprofiler", RUNTIME),
    ("libroctracer", RUNTIME),
    ("libroctx", RUNTIME),
    ("libcuda.", RUNTIME),
    ("libcudart", RUNTIME),
    ("libffi.", RUNTIME),
    ("libc.so", RUNTIME),
    ("libpthread.", RUNTIME),
    ("ld-linux", RUNTIME),
];

/// Python packages that are libraries outside `site-packages` too, each with the starts of paths
/// in it that tell it from a user's directory of the same name.
pub const PACKAGES: [(&str, &[&str]); 4] = [
    (
        TORCH,
        &[
            "lib/libtorch",
            "lib/libc10",
            "_dynamo/",
            "_inductor/",
            "_ops.py",
            "_tensor.py",
            "autograd/graph.py",
            "cuda/graphs.py",
            "cuda/memory.py",
            "nn/functional.py",
            "nn/modules/",
            "utils/_contextlib.py",
        ],
    ),
    (
        TRITON,
        &[
            "_C/",
            "backends/amd/",
            "language/core.py",
            "language/extra/",
            "language/math.py",
            "language/random.py",
            "language/standard.py",
            "runtime/jit.py",
        ],
    ),
    (CUPY, &["_core/", "_creation/", "cuda/memory."]),
    ("cupy_backends", &["cuda/"]),
];
