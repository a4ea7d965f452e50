//! LLVM's disassembler, through its C API.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::OnceLock;

use libloading::Library;

use crate::target::{Family, Target};

/// The releases of LLVM that are used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// LLVM 19.
    Llvm19,
    /// LLVM 22.
    Llvm22,
}

impl Release {
    /// LLVM exits the process on a processor that it does not know, as 19 does on gfx950.
    pub fn of(target: Target) -> Self {
        match target.name {
            "gfx950" => Self::Llvm22,
            _ => Self::Llvm19,
        }
    }

    pub(crate) fn major(self) -> u32 {
        match self {
            Self::Llvm19 => 19,
            Self::Llvm22 => 22,
        }
    }
}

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

fn load(release: Release) -> Result<Api, libloading::Error> {
    // By soname, so that a process whose comgr brings the same release has only one.
    let soname = format!("libLLVM.so.{}.1", release.major());
    // SAFETY: the soname fixes the ABI, and the types are those of llvm-c/Disassembler.h and
    // llvm-c/Target.h. The pointers are kept with the library, which is never unloaded.
    unsafe {
        let library = Library::new(soname)?;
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

/// LLVM's printer crashes on an SDWA selector that names no part of a register.
fn has_reserved_selector(bytes: &[u8]) -> bool {
    const SDWA: u8 = 0xf9;
    const VOPC: u8 = 0b011_1110;
    let &[SDWA, middle, _, top, _, destination, first, second, ..] = bytes else {
        return false;
    };
    let bad_destination = top >> 1 != VOPC && (destination & 7 == 7 || destination >> 3 & 3 == 3);
    top >> 7 == 0 && middle & 1 == 0 && (bad_destination || first & 7 == 7 || second & 7 == 7)
}

/// A disassembler for one processor and wave size.
pub struct Disassembler {
    api: &'static Api,
    context: NonNull<c_void>,
    has_sdwa: bool,
}

// SAFETY: an LLVM disassembler context has no tie to a thread, and `&mut self` serialises its use.
unsafe impl Send for Disassembler {}

impl Disassembler {
    /// Loads the release, or says why it cannot.
    pub fn new(release: Release, target: Target, lanes: usize) -> Result<Self, String> {
        static APIS: [OnceLock<Result<Api, String>>; 2] = [const { OnceLock::new() }; 2];
        let api =
            APIS[release as usize].get_or_init(|| load(release).map_err(|error| error.to_string()));
        let api = api.as_ref()?;
        let processor = CString::new(target.name).map_err(|error| error.to_string())?;
        let features = match lanes {
            64 if target.family.is_rdna() => c"+wavefrontsize64,-wavefrontsize32",
            _ => c"",
        };
        let triple = c"amdgcn-amd-amdhsa".as_ptr();
        let (processor, features, none) = (processor.as_ptr(), features.as_ptr(), null_mut());
        // SAFETY: the strings outlive the call, and LLVM allows the callbacks to be null.
        let context = unsafe { (api.create)(triple, processor, features, none, 0, none, none) };
        let context = NonNull::new(context).ok_or("it was built without AMDGPU")?;
        Ok(Self {
            api,
            context,
            has_sdwa: target.family < Family::Gfx11,
        })
    }

    /// The text and size of the first instruction in `bytes`, unless it is illegal.
    pub fn disassemble(&mut self, bytes: &[u8]) -> Option<(String, usize)> {
        if self.has_sdwa && has_reserved_selector(bytes) {
            return None;
        }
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
