//! `--guard`: makes overruns and uses after free fault.
//!
//! Each buffer gets a mapping of its own and is moved to that mapping's end, where the runtime
//! leaves an unmapped page. A freed mapping's addresses are kept from being used again.

mod calls;
mod packing;
mod placement;
mod quarantine;

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::hsa::{Gpu, Table};
use crate::log::log;
use crate::sys::boundary::aside;
use crate::sys::wait::lock;
use packing::Packing;
use placement::Placement;
use quarantine::Quarantine;

/// The lock is never held across a call into the runtime.
static GUARD: Mutex<Option<Guard>> = Mutex::new(None);

struct Guard {
    packing: Packing,
    /// The pools that the runtime packs. It gives each host buffer a mapping anyway.
    device_pools: Vec<u64>,
    /// By the start of the mapping.
    buffers: BTreeMap<u64, Placement>,
    quarantine: Quarantine,
}

impl Guard {
    /// The buffer whose mapping holds `address`.
    fn around(&self, address: u64) -> Option<Placement> {
        let (_, buffer) = self.buffers.range(..=address).next_back()?;
        buffer.mapping().contains(&address).then_some(*buffer)
    }

    /// The buffer that the program knows by `address`.
    fn at(&self, address: u64) -> Option<Placement> {
        self.around(address)
            .filter(|buffer| buffer.address() == address)
    }
}

/// Starts guarding, and says what cannot be guarded in this process.
pub fn install(table: &Table, gpus: &[Gpu]) {
    let device_pools: Vec<_> = gpus
        .iter()
        .flat_map(|gpu| &gpu.pools)
        .map(|pool| pool.handle)
        .collect();
    let packing = Packing::observe(table, &device_pools);
    if let Some(limit) = packing.limit() {
        log!(Warning, "{limit}");
    }
    let (buffers, quarantine) = Default::default();
    *lock(&GUARD) = Some(Guard {
        packing,
        device_pools,
        buffers,
        quarantine,
    });
    calls::install(table);
}

/// Gives the quarantined addresses back.
pub fn reset() {
    *lock(&GUARD) = None;
}

/// Does nothing in a forked child, or after shutdown.
fn with<T>(work: impl FnOnce(&mut Guard) -> T) -> Option<T> {
    aside(|| lock(&GUARD).as_mut().map(work)).flatten()
}
