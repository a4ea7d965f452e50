//! Setting and reading variables while other threads may be using them.
//!
//! The constructors of the program's own libraries run before that of a preloaded one, and may
//! have started threads. `setenv` could free the array that such a thread is going through.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::process_memory;

const MAX_VARIABLES: u64 = 1 << 16;

/// The value of a variable that is no longer than a path. Unlike `getenv`, it cannot crash if
/// another thread's `setenv` frees the array meanwhile.
pub fn get(name: &str) -> Option<Vec<u8>> {
    let word = |address: u64| {
        let mut bytes = [0; 8];
        (process_memory::read(address, &mut bytes) == 8).then(|| u64::from_ne_bytes(bytes))
    };
    let array = word((&raw const libc::environ).addr() as u64)?;
    let mut text = vec![0; name.len() + 1 + libc::PATH_MAX as usize];
    (0..MAX_VARIABLES)
        .map_while(|index| word(array.wrapping_add(8 * index)).filter(|&entry| entry != 0))
        .find_map(|entry| {
            let count = process_memory::read(entry, &mut text);
            let entry = CStr::from_bytes_until_nul(&text[..count]).ok()?.to_bytes();
            let value = entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?;
            Some(value.to_vec())
        })
}

/// `NAME=VALUE`; `None` if either holds a NUL.
pub fn entry(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Option<CString> {
    CString::new([name.as_ref().as_bytes(), value.as_ref().as_bytes()].join(&b'=')).ok()
}

/// Publishes a new array with this variable in it. The old array stays as it is, for good.
pub fn set(name: &str, value: impl AsRef<OsStr>) {
    let Some(new) = entry(name, value) else {
        return;
    };
    // SAFETY: `environ` is an aligned pointer that libc reads and writes whole.
    let environ = unsafe { AtomicPtr::from_ptr(&raw mut libc::environ) };
    let mut entries: Vec<*mut c_char> = Vec::new();
    let mut next = environ.load(Ordering::Acquire);
    // SAFETY: the array is null or ends with a null, and holds C strings. This reads it as `getenv`
    // does, which the program's threads must allow for as long as libraries are being loaded.
    unsafe {
        while !next.is_null() && !(*next).is_null() {
            if !CStr::from_ptr(*next)
                .to_bytes()
                .starts_with(&new.as_bytes()[..=name.len()])
            {
                entries.push(*next);
            }
            next = next.add(1);
        }
    }
    entries.extend([new.into_raw(), ptr::null_mut()]);
    environ.store(entries.leak().as_mut_ptr(), Ordering::Release);
}
