//! The answers so far, by what they rest on: the kernel, its sizes and scalars, and the room around
//! each pointer. Where a buffer lies is no part of that, so a training loop pays once.

use std::ops::Range;
use std::sync::Arc;

use rocr_debug_snapshot::check::{Coverage, Extent};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::launch::{Launch, extents_at};
use super::tally::Tally;
use crate::ledger::extents;

/// When all keys together have more words than this, they are forgotten.
const MAX_WORDS: usize = 1 << 20;
/// Kernels choose their loads by a pointer's alignment, up to this.
const ALIGNMENT: u64 = 256;

pub enum Known {
    Yes,
    No,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key(SmallVec<[u64; 32]>);

impl Key {
    fn of(launch: &Launch, matters: u128, with_addresses: bool) -> Self {
        let mut words = SmallVec::from_slice(&launch.shape());
        let mut buffers = launch.pointers().peekable();
        for (index, value) in launch.words().enumerate() {
            let buffer = buffers.next_if(|it| it.0 == index);
            match (matters >> (2 * index % 128) & 3, buffer) {
                (0, _) => {}
                (_, Some((_, extent))) => {
                    let first_in_it = launch
                        .pointers()
                        .take_while(|it| it.1.range != extent.range)
                        .count();
                    let place = if with_addresses {
                        value
                    } else {
                        value % ALIGNMENT
                    };
                    let marks =
                        (index << 32 | first_in_it << 1 | usize::from(extent.is_tensor)) as u64;
                    words.extend_from_slice(&[
                        u64::MAX,
                        marks,
                        place,
                        value - extent.range.start,
                        extent.range.end - value,
                    ]);
                }
                (1, None) => words.push(value & 0xffff_ffff),
                (2, None) => words.push(value >> 32),
                (_, None) => words.push(value),
            }
        }
        Self(words)
    }

    /// Equal for launches that are the same in every way.
    pub fn whole(launch: &Launch) -> Self {
        let mut key = Self::of(launch, u128::MAX, true);
        key.0.push(launch.changes);
        key
    }
}

#[derive(Clone)]
pub struct Verdict {
    pub kernel: Arc<str>,
    pub coverage: Coverage,
    /// The tally's numbers for its findings.
    pub sites: Vec<usize>,
    /// As in the helper's answer.
    pub matters: u128,
    pub rests_on_data: bool,
    pub looked_up: Option<Vec<(u64, Option<Range<u64>>)>>,
}

impl Verdict {
    /// Whether a look at memory would tell more, or something else by now.
    pub fn needs_data(&self) -> bool {
        self.rests_on_data || self.coverage == Coverage::WithoutData
    }

    pub fn count(&self, tally: &mut Tally, launches: u64) {
        tally.count(&self.kernel, self.coverage.clone(), launches);
        self.sites
            .iter()
            .for_each(|&site| tally.count_site(site, launches));
    }

    /// What it says of a like launch, for which memory has not been read.
    pub fn repeated(&self) -> Self {
        match self.rests_on_data {
            true => Self {
                coverage: Coverage::WithoutData,
                sites: Vec::new(),
                ..self.clone()
            },
            false => self.clone(),
        }
    }

    pub fn count_again(&self, tally: &mut Tally, launches: u64) {
        match self.rests_on_data {
            true => self.repeated().count(tally, launches),
            false => self.count(tally, launches),
        }
    }
}

/// What else must be as it was, for a verdict that rests on where buffers lie.
struct Layout {
    key: Key,
    addresses: Vec<u64>,
    extents: Vec<Option<Extent>>,
    changes: u64,
}

impl Layout {
    /// None if the buffers have changed since the launch, in a way that may matter.
    fn of(launch: &Launch, matters: u128, looked_up: &[(u64, Option<Range<u64>>)]) -> Option<Self> {
        let addresses: Vec<_> = looked_up.iter().map(|it| it.0).collect();
        let extents: Vec<_> = extents_at(&addresses).collect();
        let mut both = extents.iter().zip(looked_up);
        let is_same = both.all(|(now, then)| now.as_ref().map(|it| &it.range) == then.1.as_ref());
        (is_same || extents::changes() == launch.changes).then(|| Self {
            key: Key::of(launch, matters, true),
            addresses,
            extents,
            changes: launch.changes,
        })
    }

    fn holds(&self, launch: &Launch, matters: u128) -> bool {
        let is_still_so = || {
            extents_at(&self.addresses).eq(self.extents.iter().cloned())
                && extents::changes() == launch.changes
        };
        self.key == Key::of(launch, matters, true)
            && (self.changes == launch.changes || is_still_so())
    }
}

#[derive(Default)]
struct Kernel {
    /// The arguments that any of its verdicts rests on.
    matters: u128,
    /// Like launches on other buffers have a verdict each, if that rests on addresses.
    verdicts: FxHashMap<Key, Vec<(Verdict, Option<Layout>)>>,
}

#[derive(Default)]
pub struct Verdicts {
    kernels: FxHashMap<(u64, u64), Kernel>,
    words: usize,
}

impl Verdicts {
    pub fn of(&self, launch: &Launch) -> Option<&Verdict> {
        let Kernel { matters, verdicts } = self.kernels.get(&launch.kernel())?;
        let mut alike = verdicts
            .get(&Key::of(launch, *matters, false))?
            .iter()
            .rev();
        alike.find_map(|(verdict, layout)| {
            layout
                .as_ref()
                .is_none_or(|it| it.holds(launch, *matters))
                .then_some(verdict)
        })
    }

    pub fn insert(&mut self, launch: &Launch, mut verdict: Verdict) {
        if self.words > MAX_WORDS {
            *self = Self::default();
        }
        let kernel = self.kernels.entry(launch.kernel()).or_default();
        if verdict.matters & !kernel.matters != 0 {
            kernel.matters |= verdict.matters;
            kernel.verdicts.clear();
        }
        let layout = match verdict
            .looked_up
            .take()
            .map(|it| Layout::of(launch, kernel.matters, &it))
        {
            Some(None) => return,
            layout => layout.flatten(),
        };
        let key = Key::of(launch, kernel.matters, false);
        self.words += key.0.capacity() + layout.as_ref().map_or(0, |it| 4 * it.addresses.len());
        let alike = kernel.verdicts.entry(key).or_default();
        alike.retain(|known| {
            known.1.as_ref().map(|it| &it.key) != layout.as_ref().map(|it| &it.key)
        });
        alike.push((verdict, layout));
    }
}
