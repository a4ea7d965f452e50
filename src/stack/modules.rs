//! Each thread's view of the modules that its stacks pass through.

use std::fs;
use std::ops::Index;
use std::os::unix::ffi::OsStrExt;

use once_cell::sync::OnceCell;
use rocr_debug_snapshot::HostModule;

use super::image::{Finder, Image};
use super::module_list::{self, Number};
use crate::sys::loader::Library;
use crate::sys::{loader, maps};

/// How many modules are worth forgetting.
const CLUTTER: usize = 64;

static FINDER: OnceCell<Option<Finder>> = OnceCell::new();
static WATCHER: OnceCell<fn(&Library)> = OnceCell::new();

/// Has `watcher` called with each module that is new to a thread's stacks. The thread has a frame
/// in it, so it is fully loaded, which the loader's list does not promise.
pub fn watch_modules(watcher: fn(&Library)) {
    WATCHER.get_or_init(|| watcher);
}

pub fn prepare() {
    FINDER.get_or_init(Finder::look_up);
}

/// An index into one thread's [`KnownModules`].
pub type ModuleKey = u32;

pub struct Module {
    pub image: Image,
    pub number: Option<Number>,
}

/// The modules that one thread has had frames in.
pub struct KnownModules {
    modules: Vec<Module>,
    finder: Option<Finder>,
    /// Without a finder, any unloading since this count makes all unloadable modules suspect.
    unload_count: u64,
}

impl KnownModules {
    pub fn new() -> Self {
        Self {
            modules: Vec::new(),
            finder: FINDER.get().copied().flatten(),
            unload_count: loader::unload_count(),
        }
    }

    #[cfg(test)]
    pub fn without_finder() -> Self {
        Self {
            finder: None,
            ..Self::new()
        }
    }

    pub fn clear(&mut self) {
        self.modules.clear();
        self.unload_count = loader::unload_count();
    }

    /// Whether many of them may have been unloaded. Asking after each is unsafe: see [`Finder::finds`].
    pub fn is_cluttered(&self) -> bool {
        self.modules.len() >= CLUTTER
            && loader::unload_count() - self.unload_count >= CLUTTER as u64
    }

    /// The module that is loaded at `address` now.
    pub fn containing(&mut self, address: u64) -> Option<ModuleKey> {
        let known = (0..self.modules.len() as ModuleKey).rfind(|&key| {
            let image = &self[key].image;
            image.contains(address) && (image.library.loaded_at_start || self.still_loaded(&[key]))
        });
        known.or_else(|| {
            let image = Image::containing(address)?;
            let number = module_list::number(describe(&image));
            WATCHER.get().inspect(|watcher| watcher(&image.library));
            self.modules.push(Module { image, number });
            Some(self.modules.len() as ModuleKey - 1)
        })
    }

    #[inline]
    pub fn still_loaded(&self, keys: &[ModuleKey]) -> bool {
        keys.is_empty() || self.ask_the_loader(keys)
    }

    #[inline(never)]
    fn ask_the_loader(&self, keys: &[ModuleKey]) -> bool {
        match self.finder {
            Some(finder) => keys.iter().all(|&key| finder.finds(&self[key].image)),
            None => loader::unload_count() == self.unload_count,
        }
    }
}

impl Index<ModuleKey> for KnownModules {
    type Output = Module;

    fn index(&self, key: ModuleKey) -> &Module {
        &self.modules[key as usize]
    }
}

fn describe(image: &Image) -> HostModule {
    let name = &image.library.path;
    let identified = !image.build_id.is_empty();
    // A relative name is void after `chdir`, and only the kernel knows if the file was replaced.
    // The program has no name, and `/proc/self/exe` is the loader if that was run by hand.
    let path = (!name.is_absolute() || !identified)
        .then(|| maps::file_at(image.start))
        .flatten();
    let path = path.as_ref().unwrap_or(name);
    let file_stamp = if identified {
        None
    } else {
        fs::metadata(path).ok()
    };
    let path = path.as_os_str().as_bytes();
    HostModule {
        path: path.strip_suffix(b" (deleted)").unwrap_or(path).to_vec(),
        load_bias: image.library.base as u64,
        build_id: image.build_id.clone(),
        file_stamp: file_stamp.as_ref().map(HostModule::stamp),
    }
}
