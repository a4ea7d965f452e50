//! Which buffer a pointer's accesses belong in.

use super::{Judge, MAX_SAMPLES, NEAR, Through, Use};
use crate::algebra::Condition;
use crate::launch::Place;
use crate::search::Answer;
use crate::unknown::{Doubt, Reason};
use std::ops::Range;

impl<'a> Judge<'a> {
    pub(super) fn hold_at_home(&mut self, through: Through, uses: &[Use]) {
        let Some(home) = self.home(through, uses) else {
            return;
        };
        let earlier = self.suspects.len();
        self.hold(through, uses, home.clone());
        if self.suspects.len() > earlier
            && let Through::Pointer(pointer) = through
            && let Some(neighbour) = self.likelier_neighbour(pointer.value, uses, &home)
        {
            self.suspects.truncate(earlier);
            self.hold(through, uses, neighbour);
        }
    }

    /// A buffer's end, or a pointer for an index from 1, lies in the buffer beside it. That shows in
    /// accesses that hardly reach into the buffer that it lies in, and further into the other.
    fn likelier_neighbour(
        &mut self,
        pointer: u64,
        uses: &[Use],
        home: &Range<u64>,
    ) -> Option<Range<u64>> {
        let is_end = pointer == home.start;
        if !home.contains(&pointer) || !is_end && home.end - pointer > NEAR {
            return None;
        }
        let border = if is_end { home.start } else { home.end };
        let samples = self.samples(uses);
        let below = border.saturating_sub(*samples.iter().min()?);
        let above = samples
            .iter()
            .max()?
            .saturating_add(1)
            .saturating_sub(border);
        let (own, other, beside) = match is_end {
            true => (above, below, border.checked_sub(1)?),
            false => (below, above, border),
        };
        // A view of a tensor's last element is commoner than an index from 1.
        let element = match self.world.place(pointer) {
            Place::Tensor(_) => 0,
            _ => uses.iter().map(|it| u64::from(it.size)).max()?,
        };
        let is_likelier = own == 0 || own <= element && other > NEAR;
        is_likelier.then(|| self.world.place(beside).live())?
    }

    /// Some addresses that accesses are sure to have: the least and the greatest of each.
    fn samples(&mut self, uses: &[Use]) -> Vec<u64> {
        let mut samples = Vec::new();
        for used in uses {
            let (Answer::At(point), sure) = self.surely(used.guard) else {
                continue;
            };
            for sign in [1, -1] {
                let form = self.run.algebra.times(used.address, sign);
                let (point, _) = self.least(sure, form, point.clone());
                samples.extend(self.address_at(used, &point));
            }
            if samples.len() >= MAX_SAMPLES {
                break;
            }
        }
        samples
    }

    /// The buffer that a pointer's accesses belong in; an empty one if there is none. A pointer that
    /// is shifted out of its buffer, as for an index that starts at 1, may lie anywhere.
    fn home(&mut self, through: Through, uses: &[Use]) -> Option<Range<u64>> {
        let pointer = match through {
            Through::Pointer(pointer) => Some(pointer.value),
            _ => None,
        };
        let own = pointer.map_or(Place::Nothing, |it| self.world.place(it));
        if let Some(range) = own.live() {
            let is_used = |used: &Use| {
                let misses = self.leaves(used, &range);
                let is_inside = self.run.algebra.unless(used.guard, misses);
                misses == Condition::FALSE || self.may_hold(is_inside)
            };
            if uses.iter().any(is_used) {
                return Some(range);
            }
        }
        let samples = self.samples(uses);
        let places: Vec<_> = samples.iter().map(|&it| self.world.place(it)).collect();
        let is_stale = matches!(own, Place::Freed(_)) && places.contains(&own);
        // A view never starts outside its tensor, so only an end or an index from 1 shifts a pointer there.
        let fits = |used: &Range<u64>| match (&own, pointer) {
            (Place::Tensor(own), Some(at)) => {
                at == used.end || at != own.start && used.start.wrapping_sub(at) <= NEAR
            }
            // The arena around a block is no other buffer.
            _ => !is_stale && block_in(used, &own).is_none(),
        };
        let distance = |it: &Range<u64>| pointer.map(|at| at.abs_diff(at.clamp(it.start, it.end)));
        let nearest = places.iter().filter_map(Place::live).min_by_key(distance);
        if let (Some(at), Some(arena)) = (pointer, &nearest)
            && let Some(block) = block_in(arena, &own)
            && may_mean_arena(at, block, arena, &samples, &places)
        {
            self.open_all(uses, Reason::Bounds.into());
            return nearest;
        }
        let used = nearest.filter(fits);
        let before = || {
            self.world
                .place(pointer?.checked_sub(1)?)
                .live()
                .filter(|_| matches!(own, Place::Nothing | Place::Host))
        };
        let is_sure = matches!(own, Place::Tensor(_));
        if !is_sure && (samples.is_empty() || places.contains(&Place::Unlisted)) {
            let doubt = if samples.is_empty() {
                Doubt::NONE
            } else {
                Reason::Bounds.into()
            };
            self.open_all(uses, doubt);
            return None;
        }
        Some(used.or(own.live()).or_else(before).unwrap_or(0..0))
    }

    fn open_all(&mut self, uses: &[Use], doubt: Doubt) {
        uses.iter().for_each(|used| self.open(used.guard, doubt));
    }
}

/// The bytes of a place, if it is a block that was cut from `arena`.
fn block_in<'p>(arena: &Range<u64>, place: &'p Place) -> Option<&'p Range<u64>> {
    match place {
        Place::Buffer(block) if block != arena && arena.contains(&block.start) => Some(block),
        _ => None,
    }
}

/// Whether a pointer that lies in a block, and reaches only beyond it, may be one for a part of the
/// arena that is not declared. Nothing tells that from an overrun.
fn may_mean_arena(
    pointer: u64,
    block: &Range<u64>,
    arena: &Range<u64>,
    samples: &[u64],
    places: &[Place],
) -> bool {
    let is_shifted = pointer != block.start || block.end - block.start <= NEAR;
    let is_end = samples.iter().all(|&it| it < pointer);
    let is_undeclared = places.iter().all(|it| it.live().as_ref() == Some(arena));
    pointer == arena.start || is_undeclared && (is_shifted || is_end)
}
