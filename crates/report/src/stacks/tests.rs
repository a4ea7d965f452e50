use super::*;
use crate::model::{Frame, LibraryPath};
use crate::on_one_line;

const TORCH: &str = "/work/packages/torch";

fn source(function: &str, file: &str, line: u32) -> Frame {
    Frame {
        function: Some(function.into()),
        file: Some(file.into()),
        line: Some(line),
        ..Frame::default()
    }
}

fn native(function: &str, module: &str) -> Frame {
    Frame {
        function: Some(function.to_owned()).filter(|it| !it.is_empty()),
        module: Some(module.into()),
        offset: Some(0x10),
        ..Frame::default()
    }
}

fn in_torch(function: &str) -> Frame {
    native(function, &format!("{TORCH}/lib/libtorch_cpu.so"))
}

fn interpreter() -> Frame {
    native("_PyEval_EvalFrameDefault", "/home/me/env/bin/python3.12")
}

fn marked(mut stack: Vec<Frame>, options: &[(&str, bool)]) -> Vec<Frame> {
    let path = |&(text, is_library)| LibraryPath::new(text, is_library).unwrap();
    mark_libraries(&mut stack, &options.iter().map(path).collect::<Vec<_>>());
    stack
}

fn text(stack: Vec<Frame>) -> String {
    on_one_line(&Outline::of(&marked(stack, &[]), 4))
}

#[test]
fn names_keep_their_scopes_and_lose_the_rest() {
    for (full, short) in [
        ("main", "main"),
        ("load<float>", "load"),
        ("unsigned long const* a::f<b<c>, 3>(b<c>) const", "a::f"),
        ("void a::B<int (*)(int)>::g<void (int)>(int) &&", "a::B::g"),
        ("std::enable_if<(N)<(4), void>::type f<1>()", "f"),
        (
            "std::enable_if<((N)>(4))&&((N)>=(1)), int>::type f<9>()",
            "f",
        ),
        ("std::enable_if<(N)<<(1), int>::type f<9>()", "f"),
        ("decltype ({parm#1}->x) f<A*>(A*)", "f"),
        ("void at::(anonymous namespace)::k<1>(int)", "at::k"),
        ("(anonymous namespace)::k(int)", "k"),
        ("name[abi:cxx11](int) [clone .cold]", "name"),
        (
            "main::{lambda(int)#1}::operator()(int) const",
            "main::lambda",
        ),
        (
            "auto A::f(int) const::$_12::operator()<int>(int) const",
            "A::f::lambda",
        ),
        (
            "f()::{lambda()#1}::operator()() const::{lambda(a<b>)#2}::operator()(a<b>) const",
            "f::lambda::lambda",
        ),
        (
            "void run<main::{lambda(int)#1}>(main::{lambda(int)#1})",
            "run",
        ),
        ("void run<&(A::operator<(int))>()", "run"),
        (
            "void run<void A<1>::operator()<B>(B&)::{lambda(int)#1}>(int)",
            "run",
        ),
        (
            "double& View<double*>::operator()<int>(int) const",
            "View::operator()",
        ),
        ("A<int>::operator[](long)", "A::operator[]"),
        ("A::operator->() const", "A::operator->"),
        ("bool operator< <int>(A<int>, A<int>)", "operator<"),
        (
            "std::ostream& a::operator<< <char>(std::ostream&)",
            "a::operator<<",
        ),
        ("A::operator>>=(int)", "A::operator>>="),
        (
            "A<int>::operator unsigned int() const",
            "A::operator unsigned int",
        ),
        ("operator new[](unsigned long)", "operator new[]"),
        ("operators::apply(int)", "operators::apply"),
        ("A<int>::~A()", "A::~A"),
        ("größe<漢>(int)", "größe"),
        (
            "_ZN7rocprim6detail4scanILb0EXunreadable",
            "rocprim::detail::scan",
        ),
        (
            "__omp_offloading_fe00_9a07e5__Z6smoothPdS_il_l9",
            "smooth (omp target, line 9)",
        ),
        (
            "__omp_offloading_fe00_9a_do_l2_loop_l40_debug___omp_outlined",
            "do_l2_loop (omp target, line 40)",
        ),
        ("<module>", "<module>"),
        (
            "Model.forward.<locals>.<lambda>",
            "Model.forward.<locals>.<lambda>",
        ),
        ("a copy from the host", "a copy from the host"),
    ] {
        assert_eq!(short_name(full), short, "{full}");
    }
    assert_eq!(
        without_template_arguments("const A<B<int>, 2>::C<D>*"),
        "const A<...>::C<...>*"
    );
}

#[test]
fn any_text_has_a_short_name() {
    let pieces = [
        "<",
        ">",
        "(",
        ")",
        "[",
        "]",
        "{lambda",
        "}",
        " ",
        "::",
        "operator",
        "é",
        "a",
        "$_",
        "1",
        "_l",
        "-",
        "=",
        " const",
        "_Z",
        "_",
        "__omp_offloading_",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let name: String = (0..random.usize(1..12))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        assert!(!short_name(&name).is_empty(), "{name}");
        without_template_arguments(&name);
        is_closure(&name);
    }
}

#[test]
fn libraries_are_known_by_file_module_or_namespace() {
    let file = |path| source("f", path, 1);
    let module = |path| native("", path);
    let hashed = format!("/cache/xy/cxy{}.py", "a".repeat(49));
    for (frame, library) in [
        (
            file("/usr/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include/c++/12/vector"),
            "std",
        ),
        (
            file("/opt/rocm-6.3.3/include/hip/amd_detail/amd_hip_atomic.h"),
            "hip",
        ),
        (file("/usr/include/fmt/core.h"), "fmt"),
        (file("/home/me/kokkos/core/src/Kokkos_View.hpp"), "Kokkos"),
        (
            file("/env/lib/python3.12/site-packages/vllm/worker.py"),
            "vllm",
        ),
        (file("/usr/lib/python3/dist-packages/six.py"), "six"),
        (file("/env/lib/python3.12/threading.py"), "python"),
        (file("<frozen runpy>"), "python"),
        (file("<eval_with_key>.3"), "torch.compile"),
        (file("/tmp/torchinductor_me/a/b.py"), "torch.compile"),
        (file(&hashed), "torch.compile"),
        (file("/p/triton/language/standard.py"), "triton"),
        (module("/env/bin/python"), "python"),
        (module("/env/lib/libpython3.9.so.1.0"), "python"),
        (
            module("/env/lib/python3.9/lib-dynload/_ctypes.so"),
            "python",
        ),
        (
            module("/cache/AB/hip_utils.cpython-311-x86_64-linux-gnu.so"),
            "triton",
        ),
        (module("/x/librocblas.so.4"), "rocblas"),
        (
            module("/usr/lib/x86_64-linux-gnu/libggml-hip.so"),
            "ggml-hip",
        ),
        (native("void thrust::gather<int>(int)", "/app"), "thrust"),
        (
            source("thrust::copy()", "/me/rocThrust/copy.h", 1),
            "thrust",
        ),
        (
            source("camp::get()", "/me/extern/camp/tuple.hpp", 1),
            "RAJA",
        ),
    ] {
        let stack = marked(vec![frame], &[]);
        assert_eq!(stack[0].library.as_deref(), Some(library), "{stack:?}");
    }
    for frame in [
        file("/home/me/torch/train.py"),
        file("/home/me/triton/kernels.py"),
        file("/home/me/inductor/coil.py"),
        file("/home/me/thrust/nozzle.hip"),
        file("/home/me/include/solver.h"),
        file("/library/a.hip"),
        file("/opt/rocmatic/a.hip"),
        file("/usr/src/app/train.py"),
        file("<string>"),
        file("/home/me/Kokkos_tutorial/eos.cpp"),
        file("/home/me/Kokkos_test.cpp"),
        file("/home/me/app/include/hip/kernels.h"),
        source("std::hash<Cell>::operator()(Cell)", "/home/me/cell.h", 1),
        source("camp::pitch()", "/home/me/tent.hip", 1),
        module("/home/me/librocket.so"),
        module("/home/me/python_demo"),
        native("std::vector<int> mine<thrust::tag>()", "/app"),
    ] {
        let beside = native("", "/home/me/torch/env/site-packages/torch/lib/libc10.so");
        let stack = marked(vec![frame, beside], &[]);
        assert!(stack[0].is_own(), "{stack:?}");
    }
}

#[test]
fn the_last_option_that_applies_decides() {
    let in_app = |function, file| Frame {
        module: Some("/usr/lib/app/solver".into()),
        ..source(function, file, 1)
    };
    let stack = vec![
        in_app("std::sort()", "/usr/include/c++/12/algorithm"),
        in_app("grid::fill()", "/src/extern/grid.h"),
        in_app("step()", "/src/step.hip"),
    ];
    let own = |options: &[(&str, bool)]| -> Vec<_> {
        let stack = marked(stack.clone(), options);
        stack.iter().map(Frame::is_own).collect()
    };
    assert_eq!(own(&[]), [false; 3]);
    assert_eq!(own(&[("/usr/lib/app", false)]), [false, true, true]);
    assert_eq!(
        own(&[("/usr/lib", true), ("solver", false)]),
        [false, true, true]
    );
    assert_eq!(
        own(&[("/src", false), ("extern", true)]),
        [false, false, true]
    );
    assert_eq!(
        own(&[("/src", false), ("grid::", true)]),
        [false, false, true]
    );
    assert_eq!(
        own(&[("extern", true), ("/src", false)]),
        [false, true, true]
    );
}

#[test]
fn a_pytorch_launch_leads_with_the_python_line_and_the_outermost_operation() {
    let stack = vec![
        native("cudaLaunchKernel", "/work/libcudart.so.13"),
        in_torch("at::_ops::index_select::call(at::Tensor const&, long)"),
        in_torch("at::_ops::embedding::redispatch(c10::DispatchKeySet)"),
        in_torch(""),
        interpreter(),
        source("embedding", &format!("{TORCH}/nn/functional.py"), 2551),
        source("helper", &format!("{TORCH}/elsewhere.py"), 7),
        source("Attention.forward", "/work/model.py", 38),
        interpreter(),
        in_torch("at::_ops::outer::call()"),
        source(
            "Module._call_impl",
            &format!("{TORCH}/nn/modules/module.py"),
            1,
        ),
        source("<module>", "/work/serve.py", 120),
        interpreter(),
    ];
    assert_eq!(
        text(stack),
        "Attention.forward  model.py:38  via aten::embedding  <-  <module>  serve.py:120"
    );
}

#[test]
fn an_operation_loses_its_overload() {
    for (name, expected) in [
        ("add_Tensor", "add"),
        ("add__Tensor", "add_"),
        ("copy_", "copy_"),
        ("_to_copy", "_to_copy"),
        ("sum_dim_IntList", "sum"),
        ("take_along_dim", "take_along_dim"),
        ("softmax_int_out", "softmax"),
        ("to_dtype_layout", "to"),
        ("index_select", "index_select"),
    ] {
        let stack = marked(vec![in_torch(&format!("at::_ops::{name}::call()"))], &[]);
        assert_eq!(operation(&stack).unwrap(), format!("aten::{expected}"));
    }
}

#[test]
fn a_kernel_of_the_backward_pass_has_a_node_and_an_operation() {
    let stack = vec![
        in_torch("at::_ops::mul_Tensor::call()"),
        in_torch("torch::autograd::generated::MulBackward0::apply(std::vector<at::Tensor>&&)"),
        in_torch("torch::autograd::Engine::thread_main()"),
        source("Tensor.backward", &format!("{TORCH}/_tensor.py"), 1),
        source("step", "/work/train.py", 9),
    ];
    let marked = marked(stack.clone(), &[]);
    assert_eq!(autograd_node(&marked).unwrap(), "MulBackward0");
    assert_eq!(operation(&marked).unwrap(), "aten::mul");
    assert_eq!(text(stack), "step  train.py:9  via aten::mul");
}

#[test]
fn other_libraries_shrink_to_their_entry_or_their_name() {
    let jit = || source("JITFunction.run", "/p/triton/runtime/jit.py", 1);
    for (called, via) in [
        (
            vec![
                native("launch", "/c/__triton_launcher.so"),
                interpreter(),
                jit(),
            ],
            "  via triton",
        ),
        (
            vec![jit(), source("call", "/tmp/torchinductor_me/a.py", 1)],
            "  via torch.compile",
        ),
        (
            vec![in_torch("THPVariable_empty(_object*)"), interpreter()],
            "  via torch",
        ),
        (
            vec![
                native("", "/l/librocblas.so"),
                native("rocblas_sgemm", "/l/librocblas.so"),
            ],
            "  via rocblas_sgemm",
        ),
        (
            vec![native(
                "thrust::THRUST_1_NS::vector<int>::vector(long)",
                "/app",
            )],
            "  via thrust::vector",
        ),
        (
            vec![native("__tgt_target_kernel", "/l/libomptarget.so")],
            "  via OpenMP",
        ),
        (
            vec![
                native("ffi_call", "/l/libffi.so.8"),
                Frame::default(),
                interpreter(),
            ],
            "",
        ),
    ] {
        let stack = [called, vec![source("f", "/work/a", 3)]].concat();
        assert_eq!(text(stack), format!("f  a:3{via}"));
    }
}

#[test]
fn a_library_in_the_users_tree_is_shown_with_its_caller() {
    let inner = (1..=6).map(|line| source(&format!("lib::f{line}()"), "/src/a.hip", line));
    let outer = (7..=9).map(|line| source(&format!("g{line}()"), "/src/a.hip", line));
    assert_eq!(
        text(inner.chain(outer).collect()),
        "lib::f1  a.hip:1  <-  4 more  <-  lib::f6  a.hip:6  <-  g7  a.hip:7  <-  1 more  <-  g9  a.hip:9"
    );
}

#[test]
fn a_thousand_frames_of_recursion_are_one() {
    let call = [source("descend", "/a.py", 2), interpreter()];
    let mut stack: Vec<_> = call.iter().cycle().take(2000).cloned().collect();
    stack.push(source("<module>", "/a.py", 5));
    assert_eq!(
        text(stack),
        "descend  a.py:2  (1000 times)  <-  <module>  a.py:5"
    );
}

#[test]
fn an_installed_application_stands_in_for_the_user_and_can_be_claimed() {
    let installed = |path| format!("/vllm/env/lib/python3.12/site-packages/{path}");
    let stack = vec![
        in_torch("at::_ops::embedding::call()"),
        native("", "/vllm/env/bin/python"),
        source("embedding", &installed("torch/nn/functional.py"), 2),
        source("run", &installed("vllm/a.py"), 4),
        Frame {
            source: Some("sys.exit(main())".into()),
            ..source("<module>", "/env/bin/serve", 8)
        },
    ];
    assert_eq!(text(stack.clone()), "run  a.py:4  via aten::embedding");
    let claimed = marked(stack, &[("vllm", false)]);
    assert!(
        claimed
            .iter()
            .map(Frame::is_own)
            .eq([false, false, false, true, false])
    );
}

#[test]
fn a_stack_without_lines_or_the_users_frames_is_shown_from_its_start() {
    assert_eq!(
        text(vec![in_torch("at::fill()"), in_torch("")]),
        "at::fill+0x10  <-  libtorch_cpu.so+0x10"
    );
}

#[test]
fn a_kernel_is_a_librarys_if_that_holds_it_or_chose_it() {
    let library = |file, modules: &[&str]| {
        let launch: Vec<_> = modules.iter().map(|module| native("", module)).collect();
        kernel_library(None, file, &launch, &[])
    };
    let blas = ["/l/librocblas.so", "/app"];
    assert_eq!(library(Some("/l/librocblas.so"), &[]).unwrap(), "rocblas");
    assert_eq!(library(Some("/data/Tensile.co"), &blas).unwrap(), "rocblas");
    assert_eq!(
        library(None, &["/l/libcudart.so", "/l/libtorch_hip.so"]).unwrap(),
        "torch"
    );
    assert_eq!(library(Some("/app"), &blas), None);
    assert_eq!(
        library(None, &["/my/extension.so", "/l/libtorch_hip.so"]),
        None
    );
    assert_eq!(library(None, &["/usr/lib/libomptarget.so", "/app"]), None);
    assert_eq!(library(None, &["/c/hip_utils.so"]), None);
}

#[test]
fn a_kernels_lines_are_its_launchers_if_that_is_declared_or_their_source_is_not_here() {
    let library = |module, text: Option<&str>, options: &[(&str, bool)]| {
        let path = |&(text, is_library)| LibraryPath::new(text, is_library).unwrap();
        let mut stack = [Frame {
            source: text.map(Into::into),
            ..source("scale", "/build/scale.hpp", 9)
        }];
        let paths: Vec<_> = options.iter().map(path).collect();
        mark_launchers_own(&mut stack, &[native("", module)], &paths);
        stack[0].library.clone()
    };
    let (blas, solver) = ("/l/librocblas.so", "/l/libsolver.so");
    assert_eq!(library(blas, None, &[]).unwrap(), "rocblas");
    assert_eq!(library(blas, Some("x *= 2;"), &[]), None);
    assert_eq!(library(blas, None, &[("/build", false)]), None);
    assert_eq!(library("/usr/lib/libsycl.so", None, &[]), None);
    assert_eq!(library(solver, None, &[]), None);
    let declared = library(solver, Some("x *= 2;"), &[("libsolver.so", true)]);
    assert_eq!(declared.unwrap(), "libsolver.so");
}
