//! A page fault in a copy that the runtime carries out, with no wave to ask.

use super::copies::{Carrier, Unfinished, is_unfinished};
use crate::model::Access;
use crate::process_memory::{PAGE_SIZE, ProcessMemory};

/// The side of a copy that lies on the faulting page.
#[derive(Clone, Copy)]
pub struct BadCopy<'s> {
    pub copy: Unfinished<'s>,
    pub access: Access,
    /// The side's first byte.
    pub pointer: u64,
    /// Its first byte on that page.
    pub address: u64,
}

impl<'s> BadCopy<'s> {
    /// The first copy on a GPU that touches a page, and that nothing holds back.
    pub fn find(
        copies: &[Unfinished<'s>],
        gpu: Option<u32>,
        page: u64,
        memory: &ProcessMemory,
    ) -> Option<Self> {
        let mut held: Vec<Carrier> = Vec::new();
        for &copy in copies.iter().filter(|it| it.carrier.gpu() == gpu) {
            let mut awaited = copy
                .part
                .iter()
                .flat_map(|it| it.after)
                .filter(|&it| it != 0);
            if awaited.any(|it| is_unfinished(it, memory)) {
                held.push(copy.carrier);
            }
            let is_hips = matches!(copy.carrier, Carrier::Kernel(queue) if !queue.internal);
            // One that is no longer remembered may stand in its way.
            let is_way_known = copies
                .iter()
                .any(|it| it.is_next && it.carrier.is(copy.carrier));
            if is_hips || !is_way_known || held.iter().any(|it| it.is(copy.carrier)) {
                continue;
            }
            for (range, access) in copy.ranges().into_iter().zip([Access::Write, Access::Read]) {
                let Some((pointer, size)) = range else {
                    continue;
                };
                let address = pointer.max(page);
                if address - page < PAGE_SIZE && address - pointer < size {
                    return Some(Self {
                        copy,
                        access,
                        pointer,
                        address,
                    });
                }
            }
        }
        None
    }
}
