//! Names for host return addresses, from the files of the modules that held them.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use object::Object;
use rocr_debug_snapshot::{HostAddress, HostModule};

use crate::bytes::Bytes;
use crate::elf::ElfFile;
use crate::model::{Address, Frame};

/// Opens each module's file when a frame first needs it.
pub struct HostSymbols<'s> {
    modules: &'s [HostModule],
    files: Vec<OnceCell<Option<ElfFile>>>,
}

impl<'s> HostSymbols<'s> {
    /// Takes [`rocr_debug_snapshot::Snapshot::host_modules`].
    pub fn new(modules: &'s [HostModule]) -> Self {
        let files = modules.iter().map(|_| OnceCell::new()).collect();
        Self { modules, files }
    }

    /// The call that a word of a stack returns from, then each call that it is inlined through.
    /// Where the module's file is gone or has changed, one frame with the module and the offset.
    pub fn frames(&self, word: u64) -> Vec<Frame> {
        let HostAddress { address, module } = HostAddress::unpack(word);
        let bare = Frame {
            address: Some(Address(address)),
            ..Frame::default()
        };
        let Some(index) = module
            .map(usize::from)
            .filter(|&index| index < self.modules.len())
        else {
            return vec![bare];
        };
        let module = &self.modules[index];
        let in_file = address.wrapping_sub(module.load_bias);
        let file = self.files[index].get_or_init(|| open(module));
        // The return address may belong to the next line, or even to the next function.
        let mut frames = file
            .as_ref()
            .map_or_else(Vec::new, |file| file.frames(in_file.wrapping_sub(1)));
        if frames.is_empty() {
            frames.push(Frame::default());
        }
        for frame in &mut frames {
            frame.address = bare.address;
            frame.module = Some(String::from_utf8_lossy(&module.path).into_owned());
            frame.offset = match frame.function {
                Some(_) => frame.offset.map(|offset| offset + 1),
                None => Some(in_file),
            };
        }
        frames
    }
}

fn open(module: &HostModule) -> Option<ElfFile> {
    let path = Path::new(OsStr::from_bytes(&module.path));
    // A program that was rebuilt while it ran can still read its own old file.
    [path, Path::new("/proc/self/exe")]
        .into_iter()
        .find_map(|candidate| {
            let file = ElfFile::new(Bytes::map(candidate).ok()?, Some(path)).ok()?;
            let same = if module.build_id.is_empty() {
                module.file_stamp == Some(HostModule::stamp(&fs::metadata(candidate).ok()?))
            } else {
                file.elf()?.build_id() == Ok(Some(&module.build_id))
            };
            same.then_some(file)
        })
}
