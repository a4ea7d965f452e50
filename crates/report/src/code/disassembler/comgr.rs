//! The disassembler of ROCm's code object manager (`amd_comgr.h`).
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use libloading::Library;
use rocr_debug_snapshot::isa::Isa;

use super::Engine;

type Create = unsafe extern "C" fn(
    isa_name: *const c_char,
    read: unsafe extern "C" fn(u64, *mut u8, u64, *mut c_void) -> u64,
    print: unsafe extern "C" fn(*const c_char, *mut c_void),
    annotate: extern "C" fn(u64, *mut c_void),
    handle: *mut u64,
) -> c_int;
type Decode = unsafe extern "C" fn(u64, u64, *mut c_void, *mut u64) -> c_int;
type Destroy = unsafe extern "C" fn(u64) -> c_int;

const CREATE: &str = "amd_comgr_create_disassembly_info";

pub(super) fn is_comgr(library: &Library) -> bool {
    // SAFETY: the symbol is not used.
    unsafe { library.get::<Create>(CREATE) }.is_ok()
}

pub(super) struct Comgr {
    handle: u64,
    decode: Decode,
    destroy: Destroy,
}

/// What the callbacks of one call share.
struct Exchange<'a> {
    code: &'a [u8],
    address: u64,
    text: String,
}

impl Comgr {
    /// comgr checks the processor's name against its own table before LLVM sees it.
    pub fn new(library: &'static Library, isa: &Isa) -> Option<Self> {
        let name = CString::new(format!("amdgcn-amd-amdhsa--{}", isa.name)).ok()?;
        let mut handle = 0;
        // SAFETY: each symbol is given its type in `amd_comgr.h`, and the library is never closed.
        unsafe {
            let create = *library.get::<Create>(CREATE).ok()?;
            let decode = *library
                .get::<Decode>("amd_comgr_disassemble_instruction")
                .ok()?;
            let destroy = *library
                .get::<Destroy>("amd_comgr_destroy_disassembly_info")
                .ok()?;
            let status = create(name.as_ptr(), read, print, annotate, &raw mut handle);
            (status == 0).then(|| Self {
                handle,
                decode,
                destroy,
            })
        }
    }
}

unsafe extern "C" fn read(from: u64, to: *mut u8, size: u64, exchange: *mut c_void) -> u64 {
    // SAFETY: comgr passes back the pointer that `decode` gave it, during that call.
    let exchange = unsafe { &*exchange.cast::<Exchange>() };
    let rest = exchange
        .code
        .get(from.wrapping_sub(exchange.address) as usize..)
        .unwrap_or_default();
    let count = rest.len().min(size as usize);
    // SAFETY: comgr's buffer holds `size` bytes.
    unsafe { to.copy_from_nonoverlapping(rest.as_ptr(), count) };
    count as u64
}

unsafe extern "C" fn print(text: *const c_char, exchange: *mut c_void) {
    // SAFETY: the pointer is `decode`'s, as in `read`, and the text is a C string.
    unsafe {
        (*exchange.cast::<Exchange>()).text = CStr::from_ptr(text).to_string_lossy().into_owned()
    }
}

extern "C" fn annotate(_branch_target: u64, _exchange: *mut c_void) {}

impl Engine for Comgr {
    fn decode(&self, code: &[u8], address: u64) -> Option<(u32, String)> {
        let mut exchange = Exchange {
            code,
            address,
            text: String::new(),
        };
        let mut size = 0;
        // SAFETY: the handle is live, and both pointers are to locals that outlive the call.
        let status = unsafe {
            (self.decode)(
                self.handle,
                address,
                (&raw mut exchange).cast(),
                &raw mut size,
            )
        };
        (status == 0).then_some((size as u32, exchange.text))
    }
}

impl Drop for Comgr {
    fn drop(&mut self) {
        // SAFETY: the handle came from this library and is not used again.
        unsafe { (self.destroy)(self.handle) };
    }
}
