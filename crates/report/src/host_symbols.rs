//! Names for host return addresses, from the files of the modules that held them.

use std::cell::{OnceCell, RefCell};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;
use rocr_debug_snapshot::{HostAddress, HostModule, PythonFrame, PythonLines};

use crate::answers::HostFrames;
use crate::elf::ElfFile;
use crate::file::read_symbols;
use crate::model::{Address, Frame};
use crate::python_frames;

/// The native function that runs Python's frames.
const INTERPRETER_LOOP: &str = "_PyEval_EvalFrameDefault";

/// Opens each module's file when a frame first needs it.
pub struct HostSymbols<'s> {
    modules: &'s [HostModule],
    python: Option<&'s PythonLines>,
    files: Vec<OnceCell<Option<ElfFile>>>,
    executable: Option<PathBuf>,
    known: RefCell<HostFrames>,
}

impl<'s> HostSymbols<'s> {
    /// Takes [`rocr_debug_snapshot::Snapshot::host_modules`].
    pub fn new(modules: &'s [HostModule]) -> Self {
        let files = modules.iter().map(|_| OnceCell::new()).collect();
        Self {
            modules,
            python: None,
            files,
            executable: None,
            known: RefCell::default(),
        }
    }

    /// Adds another way to the program's own file, for when its path leads to a newer one.
    #[must_use]
    pub fn with_executable(self, executable: Option<PathBuf>) -> Self {
        Self { executable, ..self }
    }

    /// Adds [`rocr_debug_snapshot::Snapshot::python`].
    #[must_use]
    pub fn with_python(self, python: &'s PythonLines) -> Self {
        let python = Some(python);
        Self { python, ..self }
    }

    /// Adds frames that need no file.
    pub(crate) fn knowing(self, frames: HostFrames) -> Self {
        Self {
            known: frames.into(),
            ..self
        }
    }

    /// The frames that [`Self::stack`] has given.
    pub(crate) fn known_frames(&self) -> HostFrames {
        self.known.borrow().clone()
    }

    /// The frames of a stack, innermost first, with inlined calls. Python's come before the native
    /// frame of the interpreter that runs them, or else at the end.
    pub(crate) fn stack(&self, words: &[u64]) -> Vec<Frame> {
        let mut known = self.known.borrow_mut();
        let mut frames_of = |word: u64| {
            let frames = known.entry(word).or_insert_with(|| self.frames(word));
            frames.clone()
        };
        let (python, native): (Vec<u64>, Vec<u64>) =
            (words.iter()).partition(|&&word| PythonFrame::unpack(word).is_some());
        let is_entry = |&word: &u64| PythonFrame::unpack(word).is_some_and(|it| it.is_entry);
        let mut runs = python.split_inclusive(is_entry);
        let mut frames = Vec::new();
        for word in native {
            let own = frames_of(word);
            let function = own.last().and_then(|it| it.function.as_deref());
            if function.is_some_and(|it| it.starts_with(INTERPRETER_LOOP)) {
                let run = runs.next().unwrap_or_default();
                frames.extend(run.iter().flat_map(|&word| frames_of(word)));
            }
            frames.extend(own);
        }
        frames.extend(runs.flatten().flat_map(|&word| frames_of(word)));
        frames
    }

    /// The call that a word of a stack returns from, then each call that it is inlined through.
    /// Where the module's file is gone or has changed, one frame with the module and the offset.
    pub fn frames(&self, word: u64) -> Vec<Frame> {
        if let Some((lines, frame)) = self.python.zip(PythonFrame::unpack(word)) {
            return vec![python_frames::frame(lines, frame)];
        }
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
        let file = self.files[index].get_or_init(|| open(module, self.executable.as_deref()));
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

fn open(module: &HostModule, executable: Option<&Path>) -> Option<ElfFile> {
    let path = Path::new(OsStr::from_bytes(&module.path));
    [path].into_iter().chain(executable).find_map(|candidate| {
        let file = ElfFile::new(read_symbols(candidate).ok()?, Some(path)).ok()?;
        let same = if module.build_id.is_empty() {
            module.file_stamp == Some(HostModule::stamp(&fs::metadata(candidate).ok()?))
        } else {
            file.elf()?.build_id() == Ok(Some(&module.build_id))
        };
        same.then_some(file)
    })
}

#[cfg(test)]
mod tests {
    use object::ObjectSymbol;

    use super::*;
    use crate::elf::Elf;

    #[test]
    fn a_program_whose_file_is_gone_is_read_only_by_the_path_given_for_it() {
        let program = std::env::current_exe().unwrap();
        let bytes = read_symbols(&program).unwrap();
        let main = Elf::parse(&*bytes)
            .unwrap()
            .symbol_by_name("main")
            .unwrap()
            .address();
        let modules = [HostModule {
            path: b"/nonexistent".into(),
            file_stamp: Some(HostModule::stamp(&program.metadata().unwrap())),
            ..HostModule::default()
        }];
        let word = HostAddress {
            address: main + 1,
            module: Some(0),
        }
        .pack();
        let function = |executable| {
            HostSymbols::new(&modules)
                .with_executable(executable)
                .frames(word)
                .pop()
                .unwrap()
                .function
        };
        assert_eq!(function(None), None);
        assert_eq!(function(Some(program)).unwrap(), "main");
    }
}
