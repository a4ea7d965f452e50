//! Finds another installation's copy of the agent that was loaded before this one.
//!
//! Two would report everything twice. The first runs for both, since gdb and the program's
//! allocators find that one by name.
#![allow(unsafe_code)]

use std::ffi::c_char;
use std::mem::transmute;

use once_cell::sync::OnceCell;

use crate::hsa::sys::HsaApiTable;
use crate::sys::loader::Library;

type OnLoad = unsafe extern "C" fn(*mut HsaApiTable, u64, u64, *const *const c_char) -> bool;

/// Its entry points. Either may be called twice in a row, and it is never unloaded.
#[derive(Clone, Copy)]
pub struct FirstCopy {
    pub on_load: OnLoad,
    pub on_unload: extern "C" fn(),
}

/// None if this copy is the first. The first call is for start-up only.
pub fn get() -> Option<FirstCopy> {
    static FOUND: OnceCell<Option<FirstCopy>> = OnceCell::new();
    *FOUND.get_or_init(find)
}

fn find() -> Option<FirstCopy> {
    let ours = Library::ours()?.base;
    let is_agent = |it: &Library| {
        let name = it.path.file_name().unwrap_or_default().to_string_lossy();
        // AMD's agents have these names too, but no mailbox.
        (name.starts_with("librocr_debug_agent") || name.starts_with("librocm-debug-agent"))
            && it.symbol(c"_r_rocm_debug_mailbox").is_some()
    };
    let mut earlier = Library::all().into_iter().take_while(|it| it.base != ours);
    let first = earlier.find(is_agent)?;
    // SAFETY: every release of the agent exports both with these signatures.
    unsafe {
        Some(FirstCopy {
            on_load: transmute::<usize, OnLoad>(first.symbol(c"OnLoad")?),
            on_unload: transmute::<usize, extern "C" fn()>(first.symbol(c"OnUnload")?),
        })
    }
}
