//! The loaded code objects. Nothing is parsed here before a report needs it.

mod hooks;
mod storage;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rocr_debug_report::bytes::Bytes;
use rocr_debug_report::elf::ElfFile;
use rocr_debug_report::snapshot::CodeObject;
use rocr_debug_report::target::SharedBytes;

pub use hooks::hook;

use crate::agent::{self, Agent};
use crate::files;
use crate::hsa::LoadedObject;
use crate::log::log;
use crate::patience::lock;
use storage::Storage;

/// One code object on one GPU.
pub struct Entry {
    /// What a snapshot says of it.
    pub object: CodeObject,
    /// Where its ELF file is.
    pub storage: Storage,
    /// The copy that `ROCM_DEBUG_SAVE_CODE_OBJECT` asked for.
    pub saved: Option<PathBuf>,
    /// By the address of the kernel's descriptor.
    kernel_names: Mutex<HashMap<u64, Option<String>>>,
}

#[derive(Default)]
struct Lists {
    by_executable: HashMap<u64, Vec<Arc<Entry>>>,
    by_address: BTreeMap<u64, Arc<Entry>>,
    loaded_so_far: u64,
}

/// All that are loaded.
#[derive(Default)]
pub struct CodeObjects(Mutex<Lists>);

impl CodeObjects {
    /// Every entry, in order of loading.
    pub fn all(&self) -> Vec<Arc<Entry>> {
        let mut entries: Vec<_> = lock(&self.0).by_address.values().cloned().collect();
        entries.sort_by_key(|entry| entry.object.id);
        entries
    }

    fn of(&self, executable: u64) -> Vec<Arc<Entry>> {
        lock(&self.0)
            .by_executable
            .get(&executable)
            .cloned()
            .unwrap_or_default()
    }

    fn containing(&self, address: u64) -> Option<Arc<Entry>> {
        let lists = lock(&self.0);
        let (base, entry) = lists.by_address.range(..=address).next_back()?;
        (address - base < entry.object.load_size).then(|| Arc::clone(entry))
    }

    fn is_known(&self, loaded: &LoadedObject) -> bool {
        lock(&self.0).by_address.contains_key(&loaded.load_base)
    }

    /// Adds an object that has just been loaded from `file`.
    fn add(&self, agent: &Agent, executable: u64, loaded: LoadedObject, file: &[u8]) {
        let id = {
            let mut lists = lock(&self.0);
            lists.loaded_so_far += 1;
            lists.loaded_so_far
        };
        let storage = Storage::new(&loaded.uri, file, agent.settings.options.loading);
        let LoadedObject {
            uri,
            load_base,
            load_size,
            load_delta,
            ..
        } = loaded;
        let gpu = agent.gpu_of_agent(loaded.agent);
        let object = CodeObject {
            id,
            gpu,
            uri,
            load_base,
            load_size,
            load_delta,
        };
        log!(Verbose, "code object {id} loaded from {}", object.uri);
        let saved = save_at_load(agent, &object, file);

        let entry = Arc::new(Entry {
            object,
            storage,
            saved,
            kernel_names: Mutex::default(),
        });
        let mut lists = lock(&self.0);
        lists.by_address.insert(load_base, Arc::clone(&entry));
        lists
            .by_executable
            .entry(executable)
            .or_default()
            .push(entry);
    }

    fn remove(&self, executable: u64) -> Vec<Arc<Entry>> {
        let mut lists = lock(&self.0);
        let entries = lists.by_executable.remove(&executable).unwrap_or_default();
        entries
            .iter()
            .for_each(|entry| drop(lists.by_address.remove(&entry.object.load_base)));
        entries
    }
}

impl Entry {
    /// The ELF file.
    pub fn bytes(&self, agent: &Agent) -> Result<SharedBytes, String> {
        self.storage.read(&agent.memory)
    }
}

/// The mangled name of the kernel with this descriptor. This parses, so it is for tracers only.
pub fn kernel_name(kernel_object: u64) -> Option<String> {
    let agent = agent::current()?;
    let entry = agent.code_objects.containing(kernel_object)?;
    if let Some(name) = lock(&entry.kernel_names).get(&kernel_object) {
        return name.clone();
    }
    let look_up = || {
        let file = ElfFile::new(Bytes::from(entry.bytes(&agent).ok()?), None).ok()?;
        let symbol = file.symbol_at(kernel_object.wrapping_sub(entry.object.load_delta))?;
        Some(symbol.name.trim_end_matches(".kd").to_owned())
    };
    let name = look_up();
    lock(&entry.kernel_names).insert(kernel_object, name.clone());
    name
}

/// Saves an object for `--save-code-objects`, if that was given, under the name that AMD's agent uses.
pub fn save(agent: &Agent, object: &CodeObject, file: &[u8]) {
    const LONGEST_NAME: usize = 240;
    let Some(directory) = &agent.settings.options.save_code_objects else {
        return;
    };
    let plain = |c: char| {
        if ":/#?&=".contains(c) || !c.is_ascii_graphic() {
            '_'
        } else {
            c
        }
    };
    let uri: String = object.uri.chars().map(plain).collect();
    let name = format!(
        "{}_{}",
        object.id,
        &uri[uri.len().saturating_sub(LONGEST_NAME - 20)..]
    );
    save_as(agent.settings.path(directory), &name, file);
}

fn save_at_load(agent: &Agent, object: &CodeObject, file: &[u8]) -> Option<PathBuf> {
    if agent.settings.options.loading == rocr_debug_report::options::Loading::Eager {
        save(agent, object, file);
    }
    let directory = agent.settings.numbered_code_objects.clone()?;
    save_as(
        directory,
        &format!("ROCm_Code_Object_{}", object.id - 1),
        file,
    )
}

fn save_as(directory: PathBuf, name: &str, file: &[u8]) -> Option<PathBuf> {
    let saved = files::save(&directory, name, file);
    saved
        .inspect_err(|error| {
            log!(
                Error,
                "cannot save {name} in {}: {error}",
                directory.display()
            )
        })
        .ok()
}
