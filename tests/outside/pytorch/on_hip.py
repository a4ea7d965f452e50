"""Import this first: it points Triton and `torch.compile` at HIP."""

# Before PyTorch, whose loading of HIP brings an LLVM that Triton's own would bind to.
import triton
from triton.backends.amd.driver import HIPDriver

# isort: split
import torch

triton.runtime.driver.set_active(HIPDriver())


def prepare_compiler() -> None:
    """Makes Inductor generate for AMD GPUs, in this process and with no timing of variants."""
    from torch._inductor import config

    torch.cuda.init()
    torch.version.hip, torch.version.cuda = "6.3.3", None
    config.compile_threads = 1
    config.use_static_cuda_launcher = False
    config.triton.autotune_pointwise = False
    config.dynamic_scale_rblock = False
    config.test_configs.force_filter_reduction_configs = True
