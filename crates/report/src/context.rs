//! All that analysis may know: the snapshot, what is decoded from it, and the answers to further
//! questions. Each answer is kept, so that a core file can give the same report again.

mod answers;
mod code;
mod memory;
mod source;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

pub(crate) use answers::Answers;
pub(crate) use source::line_of;

use crate::bytes::Bytes;
use crate::code::disassembler::Disassembler;
use crate::code::{CodeFile, Kernel};
use crate::host_symbols::HostSymbols;
use crate::wave::{self, Wave};
use rocr_debug_snapshot::packet::DispatchPacket;
use rocr_debug_snapshot::target::Target;
use rocr_debug_snapshot::{Gpu, Missing, Queue, Snapshot};

type Cache<K, V> = RefCell<HashMap<K, V>>;

/// A snapshot under analysis.
pub struct Context<'s> {
    snapshot: &'s Snapshot,
    target: &'s dyn Target,
    answers: RefCell<Answers>,
    missing: RefCell<Vec<Missing>>,
    pages: RefCell<memory::Pages>,
    waves: OnceCell<Vec<Wave<'s>>>,
    earlier_waves: OnceCell<Vec<Wave<'s>>>,
    /// Indices of the snapshot's code objects, by load address.
    load_order: Vec<usize>,
    files: Vec<OnceCell<Option<CodeFile>>>,
    kernels: Cache<u64, Option<Rc<Kernel>>>,
    disassemblers: Cache<(&'static str, u32), Option<Rc<Disassembler>>>,
    sources: Cache<String, Option<Bytes>>,
    host_symbols: HostSymbols<'s>,
}

impl<'s> Context<'s> {
    /// Starts on a snapshot. Nothing is decoded or read until it is needed.
    pub fn new(snapshot: &'s Snapshot, target: &'s dyn Target) -> Self {
        Self::with_answers(snapshot, target, Answers::default())
    }

    pub(crate) fn with_answers(
        snapshot: &'s Snapshot,
        target: &'s dyn Target,
        answers: Answers,
    ) -> Self {
        let objects = &snapshot.code_objects;
        let mut load_order: Vec<_> = (0..objects.len()).collect();
        load_order.sort_by_key(|&index| objects[index].load_base);
        Self {
            snapshot,
            target,
            answers: answers.into(),
            missing: snapshot.missing.clone().into(),
            pages: RefCell::default(),
            waves: OnceCell::new(),
            earlier_waves: OnceCell::new(),
            load_order,
            files: objects.iter().map(|_| OnceCell::new()).collect(),
            kernels: Cache::default(),
            disassemblers: Cache::default(),
            sources: Cache::default(),
            host_symbols: HostSymbols::new(&snapshot.host_modules),
        }
    }

    /// The snapshot.
    pub fn snapshot(&self) -> &'s Snapshot {
        self.snapshot
    }

    /// Every wave: those of the save areas, then those that only a trap record tells of.
    pub fn waves(&self) -> &[Wave<'s>] {
        self.waves.get_or_init(|| wave::decode_all(self))
    }

    /// The waves of each queue's earlier state. Their ids are unrelated to those of [`Self::waves`].
    pub fn earlier_waves(&self) -> &[Wave<'s>] {
        self.earlier_waves.get_or_init(|| {
            let mut waves = Vec::new();
            for (index, queue) in self.snapshot.queues.iter().enumerate() {
                if let Some(state) = &queue.earlier {
                    wave::decode_queue(self, index, state, &mut waves);
                }
            }
            waves
        })
    }

    /// A wave's GPU.
    pub fn gpu(&self, wave: &Wave) -> &'s Gpu {
        &self.snapshot.gpus[wave.gpu]
    }

    /// A wave's queue.
    pub fn queue(&self, wave: &Wave) -> Option<&'s Queue> {
        self.snapshot.queues.get(wave.queue?)
    }

    /// A wave's dispatch packet.
    pub fn packet(&self, wave: &Wave) -> Option<DispatchPacket> {
        self.queue(wave)?.state.dispatch(wave.packet_index?)
    }

    /// A wave's kernel: that of its packet, or else the one whose code it is in.
    pub fn kernel_of(&self, wave: &Wave) -> Option<Rc<Kernel>> {
        let dispatched = self
            .packet(wave)
            .and_then(|packet| self.kernel(packet.kernel_object));
        dispatched.or_else(|| self.kernel_containing(wave.site()))
    }

    /// Notes something that could not be learned. Repeats are dropped.
    pub fn missing(&self, missing: Missing) {
        let mut all = self.missing.borrow_mut();
        if !all.contains(&missing) {
            all.push(missing);
        }
    }

    pub(crate) fn all_missing(&self) -> Vec<Missing> {
        self.answers()
            .caveats
            .iter()
            .for_each(|caveat| self.missing(caveat.clone()));
        self.missing.borrow().clone()
    }

    pub(crate) fn answers(&self) -> std::cell::Ref<'_, Answers> {
        self.answers.borrow()
    }
}

/// Looks a key up, or makes its value. `make` may use the same cache.
fn cached<K: Eq + std::hash::Hash, V: Clone>(
    cache: &Cache<K, V>,
    key: K,
    make: impl FnOnce() -> V,
) -> V {
    if let Some(value) = cache.borrow().get(&key) {
        return value.clone();
    }
    let value = make();
    cache.borrow_mut().insert(key, value.clone());
    value
}
