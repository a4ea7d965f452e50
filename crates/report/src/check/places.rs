//! What lay at any address when a launch was made.

use std::cell::RefCell;
use std::collections::HashMap;

use rocr_debug_check::Place;
use rocr_debug_snapshot::{Allocation, AllocationKind, Snapshot};

use super::Process;
use crate::context::Context;
use crate::diagnose::{Buffers, end};

pub struct Places {
    snapshot: Snapshot,
    blocks: Vec<Allocation>,
    known: RefCell<HashMap<u64, Place>>,
}

impl Places {
    /// None if a list is incomplete, so that a buffer might be taken for none.
    pub fn fetch(process: &dyn Process) -> Option<Self> {
        let snapshot = process.snapshot().filter(|it| !it.allocations.is_empty())?;
        let blocks = Context::new(&snapshot, process).blocks_at_launch();
        Some(Self {
            snapshot,
            blocks,
            known: RefCell::default(),
        })
    }

    pub fn at(&self, address: u64, process: &dyn Process) -> Place {
        let mut known = self.known.borrow_mut();
        known
            .entry(address)
            .or_insert_with(|| self.look_up(address, process))
            .clone()
    }

    fn look_up(&self, address: u64, process: &dyn Process) -> Place {
        let buffers = Buffers::with_blocks(&self.snapshot, &self.blocks);
        // With XNACK a GPU reaches whatever the host can, and whatever it has mapped since.
        let has_xnack = self.snapshot.has_xnack();
        let is_hosts = buffers.host(address).is_some();
        if let Some(block) = buffers
            .stale(address)
            .filter(|it| it.kind.is_block() || !(has_xnack && is_hosts))
        {
            return Place::Freed(block.address..end(block));
        }
        match buffers.whole(address) {
            Some(it) if it.kind == AllocationKind::Pinned && has_xnack => Place::Unlisted,
            Some(it) if it.kind == AllocationKind::Tensor => Place::Tensor(it.address..end(&it)),
            Some(it) => Place::Buffer(it.address..end(&it)),
            None if buffers.is_code(address) => {
                let variable = Context::new(&self.snapshot, process)
                    .code
                    .variable_at(address);
                variable.map_or(Place::Unlisted, |it| Place::Buffer(it.1))
            }
            None if has_xnack || process.is_gpus(address) => Place::Unlisted,
            None if is_hosts => Place::Host,
            None => Place::Nothing,
        }
    }
}
