//! LLVM's disassembler, through its C API.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::OnceLock;

use libloading::Library;

use crate::target::Target;

/// By soname, so that a process whose comgr brings its own LLVM 19 has only one.
const SONAME: &str = "libLLVM.so.19.1";

type Create = unsafe extern "C" fn(
    triple: *const c_char,
    processor: *const c_char,
    features: *const c_char,
    info: *mut c_void,
    tag_type: c_int,
    operand_callback: *mut c_void,
    symbol_callback: *mut c_void,
) -> *mut c_void;
type Disassemble = unsafe extern "C" fn(
    context: *mut c_void,
    bytes: *const u8,
    length: u64,
    pc: u64,
    text: *mut c_char,
    capacity: usize,
) -> usize;
type Dispose = unsafe extern "C" fn(context: *mut c_void);

struct Api {
    create: Create,
    disassemble: Disassemble,
    dispose: Dispose,
    _library: Library,
}

fn load() -> Result<Api, libloading::Error> {
    // SAFETY: the soname fixes the ABI, and the types are those of llvm-c/Disassembler.h and
    // llvm-c/Target.h. The pointers are kept with the library, which is never unloaded.
    unsafe {
        let library = Library::new(SONAME)?;
        for part in ["TargetInfo", "TargetMC", "Disassembler"] {
            let name = format!("LLVMInitializeAMDGPU{part}");
            library.get::<unsafe extern "C" fn()>(name.as_str())?();
        }
        Ok(Api {
            create: *library.get("LLVMCreateDisasmCPUFeatures")?,
            disassemble: *library.get("LLVMDisasmInstruction")?,
            dispose: *library.get("LLVMDisasmDispose")?,
            _library: library,
        })
    }
}

/// A disassembler for one processor and wave size.
pub(crate) struct Disassembler {
    api: &'static Api,
    context: NonNull<c_void>,
}

// SAFETY: an LLVM disassembler context has no tie to a thread, and `&mut self` serialises its use.
unsafe impl Send for Disassembler {}

impl Disassembler {
    pub fn new(target: Target, lanes: usize) -> Result<Self, String> {
        static API: OnceLock<Result<Api, String>> = OnceLock::new();
        let api = API.get_or_init(|| load().map_err(|error| format!("{SONAME}: {error}")));
        let api = api.as_ref()?;
        let processor = CString::new(target.llvm_name()).map_err(|error| error.to_string())?;
        let features = match lanes {
            64 if target.family.is_rdna() => c"+wavefrontsize64,-wavefrontsize32",
            _ => c"",
        };
        let triple = c"amdgcn-amd-amdhsa".as_ptr();
        let (processor, features, none) = (processor.as_ptr(), features.as_ptr(), null_mut());
        // SAFETY: the strings outlive the call, and LLVM allows the callbacks to be null.
        let context = unsafe { (api.create)(triple, processor, features, none, 0, none, none) };
        let context = NonNull::new(context).ok_or("it was built without AMDGPU")?;
        Ok(Self { api, context })
    }

    /// The text and size of the first instruction in `bytes`, unless it is illegal.
    pub fn disassemble(&mut self, bytes: &[u8]) -> Option<(String, usize)> {
        let mut text = [0u8; 512];
        // SAFETY: the context is live, and both buffers are as long as LLVM is told.
        let size = unsafe {
            (self.api.disassemble)(
                self.context.as_ptr(),
                bytes.as_ptr(),
                bytes.len() as u64,
                0,
                text.as_mut_ptr().cast(),
                text.len(),
            )
        };
        let text = CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy();
        // LLVM comments on an operand that the instruction cannot take.
        (size != 0 && !text.contains("/*")).then(|| (text.trim().to_owned(), size))
    }
}

impl Drop for Disassembler {
    fn drop(&mut self) {
        // SAFETY: the context came from `create` and is not used again.
        unsafe { (self.api.dispose)(self.context.as_ptr()) }
    }
}
