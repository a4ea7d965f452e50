//! LLVM's C disassembler interface (`llvm-c/Disassembler.h`).
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use libloading::Library;
use rocr_debug_snapshot::isa::Isa;

use super::Engine;

type Create = unsafe extern "C" fn(
    triple: *const c_char,
    cpu: *const c_char,
    features: *const c_char,
    user_data: *mut c_void,
    tag_type: c_int,
    operand_callback: *mut c_void,
    symbol_callback: *mut c_void,
) -> *mut c_void;
type Decode = unsafe extern "C" fn(*mut c_void, *const u8, u64, u64, *mut c_char, usize) -> usize;
type Dispose = unsafe extern "C" fn(*mut c_void);
type GetVersion = unsafe extern "C" fn(*mut c_uint, *mut c_uint, *mut c_uint);

/// Opens a library for good: LLVM registers exit handlers, and cannot be unloaded.
pub(super) fn load(name: &OsStr) -> Option<&'static Library> {
    static LOADED: Mutex<BTreeMap<OsString, Option<&'static Library>>> =
        Mutex::new(BTreeMap::new());
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    *loaded.entry(name.to_owned()).or_insert_with(|| {
        // SAFETY: the name is comgr's, LLVM's or the user's choice; their constructors touch only
        // their own state.
        let library = unsafe { Library::new(name) }.ok()?;
        Some(&*Box::leak(Box::new(library)))
    })
}

pub(super) struct Llvm {
    context: *mut c_void,
    decode: Decode,
    dispose: Dispose,
}

impl Llvm {
    pub fn new(library: &'static Library, name: &OsStr, isa: &Isa, wave64: bool) -> Option<Self> {
        // LLVM ends the process when it is given a processor that it does not know.
        if !isa.is_known_to_llvm(major_version(library, name)?) {
            return None;
        }
        let processor = CString::new(isa.name).ok()?;
        let features = if wave64 { c"+wavefrontsize64" } else { c"" };
        // SAFETY: each symbol is given its type in LLVM's C headers, the strings outlive the call,
        // and the library is never closed.
        unsafe {
            for part in ["TargetInfo", "TargetMC", "Disassembler"] {
                library
                    .get::<unsafe extern "C" fn()>(format!("LLVMInitializeAMDGPU{part}").as_str())
                    .ok()?();
            }
            let create = *library.get::<Create>("LLVMCreateDisasmCPUFeatures").ok()?;
            let decode = *library.get::<Decode>("LLVMDisasmInstruction").ok()?;
            let dispose = *library.get::<Dispose>("LLVMDisasmDispose").ok()?;
            let (triple, none) = (c"amdgcn-amd-amdhsa".as_ptr(), null_mut());
            let context = create(
                triple,
                processor.as_ptr(),
                features.as_ptr(),
                none,
                0,
                none,
                none,
            );
            (!context.is_null()).then(|| Self {
                context,
                decode,
                dispose,
            })
        }
    }
}

/// Asks the library, which answers from version 16; before that, its name tells.
fn major_version(library: &Library, name: &OsStr) -> Option<u32> {
    let (mut major, mut minor, mut patch) = (0, 0, 0);
    // SAFETY: the type is that of `llvm-c/Core.h`, and the three pointers are to locals.
    unsafe {
        if let Ok(get_version) = library.get::<GetVersion>("LLVMGetVersion") {
            get_version(&raw mut major, &raw mut minor, &raw mut patch);
            return Some(major);
        }
    }
    let (_, rest) = name.to_str()?.rsplit_once("libLLVM-")?;
    rest.split('.').next()?.parse().ok()
}

impl Engine for Llvm {
    fn decode(&self, code: &[u8], address: u64) -> Option<(u32, String)> {
        let mut text = [0_u8; 256];
        // SAFETY: the context is live, and both buffers are passed with their true sizes.
        let size = unsafe {
            let output = text.as_mut_ptr().cast();
            (self.decode)(
                self.context,
                code.as_ptr(),
                code.len() as u64,
                address,
                output,
                text.len(),
            )
        };
        if size == 0 {
            return None;
        }
        Some((
            size as u32,
            CStr::from_bytes_until_nul(&text)
                .ok()?
                .to_string_lossy()
                .into_owned(),
        ))
    }
}

impl Drop for Llvm {
    fn drop(&mut self) {
        // SAFETY: the context came from this library and is not used again.
        unsafe { (self.dispose)(self.context) }
    }
}
