//! The loader extension, which lists the code objects of an executable.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::mem;

use super::Runtime;
use super::runtime::{check, collect};
use super::sys::*;
use super::table::core_slot;

/// A code object of a frozen executable.
pub struct LoadedObject {
    /// Its `hsa_loaded_code_object_t`.
    pub handle: u64,
    /// The GPU that it is loaded on.
    pub agent: u64,
    /// The loader's URI.
    pub uri: String,
    /// The first loaded address.
    pub load_base: u64,
    /// The size of the loaded range.
    pub load_size: u64,
    /// Loaded address minus ELF address.
    pub load_delta: u64,
    /// Where the ELF file was when it was loaded. The program may have freed it since.
    pub storage_base: u64,
    /// The ELF file's size.
    pub storage_size: u64,
}

unsafe extern "C" fn collect_object(
    _: hsa_executable_t,
    object: hsa_loaded_code_object_t,
    list: *mut c_void,
) -> hsa_status_t {
    // SAFETY: `loaded_objects` passes its vector of these handles.
    unsafe { collect(object, list) }
}

impl Runtime {
    /// The code objects of a live executable.
    pub fn loaded_objects(&self, executable: hsa_executable_t) -> Option<Vec<LoadedObject>> {
        let get_table = self
            .table
            .get(core_slot!(hsa_system_get_major_extension_table_fn))?;
        // SAFETY: the table holds optional function pointers, for which zero is `None`.
        let mut loader: hsa_ven_amd_loader_1_01_pfn_t = unsafe { mem::zeroed() };
        let (extension, size) = (HSA_EXTENSION_AMD_LOADER as u16, size_of_val(&loader));
        // SAFETY: the runtime fills at most `size` bytes.
        check(unsafe { get_table(extension, 1, size, (&raw mut loader).cast()) }).ok()?;

        let iterate = loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects?;
        let mut objects = Vec::<hsa_loaded_code_object_t>::new();
        // SAFETY: the callback gets the vector that it expects.
        check(unsafe { iterate(executable, Some(collect_object), (&raw mut objects).cast()) })
            .ok()?;
        objects
            .into_iter()
            .map(|object| describe(&loader, object))
            .collect()
    }
}

fn describe(
    loader: &hsa_ven_amd_loader_1_01_pfn_t,
    object: hsa_loaded_code_object_t,
) -> Option<LoadedObject> {
    let get_info = loader.hsa_ven_amd_loader_loaded_code_object_get_info?;
    let number = |attribute| {
        let mut value = 0u64;
        // SAFETY: each attribute asked for here is a little-endian integer of at most 64 bits.
        unsafe { get_info(object, attribute, (&raw mut value).cast()) };
        value
    };
    let length = number(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH) as usize;
    let mut uri = vec![0u8; length + 1];
    // SAFETY: the buffer has the length that the loader asked for, and room for a terminator.
    unsafe {
        get_info(
            object,
            HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI,
            uri.as_mut_ptr().cast(),
        )
    };
    Some(LoadedObject {
        handle: object.handle,
        agent: number(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT),
        uri: String::from_utf8_lossy(&uri[..length]).into_owned(),
        load_base: number(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE),
        load_size: number(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE),
        load_delta: number(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA),
        storage_base: number(
            HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE,
        ),
        storage_size: number(
            HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE,
        ),
    })
}
