//! What is wrong with an address, given the pointer that it was computed from and the ledger.
//!
//! Nearness is no evidence: without the pointer, only what holds the address is named.

use rocr_debug_snapshot::{Allocation, AllocationKind, FailedAllocation, HostMapping};

use crate::diagnose::buffers::{BLOCK_SIZE, Buffers, end, has_gpu, holds, is_foreign};
use crate::process_memory::PAGE_SIZE;

/// Linux maps nothing below `vm.mmap_min_addr`, which is 64 KiB by default.
const NULL_ZONE: u64 = 64 << 10;
/// No offset from a null pointer reaches this, and Linux and KFD put mappings far above it.
pub const BELOW_MAPPINGS: u64 = 1 << 40;
/// glibc's `malloc` puts a block of its own mapping this far into the first page.
const MALLOC_HEADER: u64 = 16;

const MAX_NULL_OFFSET: u64 = 1 << 31;
/// HIP makes about a dozen of its own at the first launch.
const MAX_ALLOCATIONS_SINCE: usize = 32;
/// One in 32 of all 32-bit numbers.
const MAX_FITTING_BY_CHANCE: u64 = 1 << 27;
const MAX_SHIFTED: usize = 2;

/// A buffer, or a variable of a code object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub range: Allocation,
    pub variable: Option<String>,
}

impl From<&Allocation> for Region {
    fn from(allocation: &Allocation) -> Self {
        Self {
            range: allocation.clone(),
            variable: None,
        }
    }
}

/// One explanation of an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding<'s> {
    Null(Option<&'s FailedAllocation>),
    Freed(Region),
    /// Before or after the region that it belongs in.
    Outside(Region),
    /// The same, and 64-bit arithmetic would have given this address.
    Wrapped(Region, u64),
    Host(&'s HostMapping),
    /// The host's address of memory that the GPU has at another.
    Registered(Region),
    /// Host memory in the ledger, which this GPU was not given.
    NotShared(Region),
    OtherGpu(Region),
    ReadOnly(Option<Region>),
    /// The pointer is the low half of this buffer's.
    Truncated(Region),
    Reserved(Region),
    /// Registered memory that the host no longer has.
    Unmapped(Region),
    /// With XNACK: outside the host mapping that holds the pointer.
    BeyondHost(&'s HostMapping),
    /// With XNACK: a write to a mapping that the host may only read.
    ReadOnlyHost(&'s HostMapping),
    /// Inside a buffer that this GPU should have been able to reach.
    LostMapping(Region),
    Wild,
}

impl Finding<'_> {
    pub fn region(&self) -> Option<&Region> {
        match self {
            Self::Freed(region)
            | Self::Outside(region)
            | Self::Wrapped(region, _)
            | Self::Registered(region)
            | Self::NotShared(region)
            | Self::OtherGpu(region)
            | Self::Truncated(region)
            | Self::Unmapped(region)
            | Self::LostMapping(region)
            | Self::Reserved(region) => Some(region),
            Self::ReadOnly(region) => region.as_ref(),
            Self::Null(_)
            | Self::Host(_)
            | Self::BeyondHost(_)
            | Self::ReadOnlyHost(_)
            | Self::Wild => None,
        }
    }

    /// Whether the address lies in what it names, and so bears it out.
    pub fn holds(&self, address: u64) -> bool {
        match self {
            Self::Null(_) => (address as i64).unsigned_abs() < BELOW_MAPPINGS,
            Self::Host(mapping) | Self::ReadOnlyHost(mapping) => {
                (mapping.start..mapping.end).contains(&address)
            }
            _ => self.region().is_some_and(|it| holds(&it.range, address)),
        }
    }
}

/// Why there is no explanation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// By the ledger the access was sound.
    Reachable(Box<Region>),
    /// The pointer is in no buffer, but so near to this one that it may be a view of it.
    Beside(Box<Region>),
    /// The pointer or the address is in a code object, and in no variable.
    InCode,
    /// With XNACK the GPU should have been given this host memory.
    Retried,
    NoPointer,
}

/// The explanations that fit; never none.
pub type Findings<'s> = Result<Vec<Finding<'s>>, Doubt>;

/// All that the rules know of one faulting address.
pub struct Facts<'s> {
    pub buffers: &'s Buffers<'s>,
    pub failed: &'s [FailedAllocation],
    pub variable_at: &'s dyn Fn(u64) -> Option<Region>,
    /// Whether an address lies in a code object's code or constants.
    pub is_read_only: &'s dyn Fn(u64) -> bool,
    pub gpu: usize,
    /// The byte, or else the start of the page.
    pub address: u64,
    pub may_write: bool,
    /// Where the pointer is first used, by the launch's first thread and with ordinary indices.
    pub first: Option<u64>,
    /// The address as it would be if some 32-bit result had not overflowed.
    pub unwrapped: &'s [u64],
    /// Whether the arguments are a graph's, and so may be older than any buffer.
    pub is_graph: bool,
    pub has_xnack: bool,
    /// When the launch or the copy was asked for, if this access is proved to be the fault's.
    pub proved_at: Option<u64>,
}

fn one(finding: Finding) -> Findings {
    Ok(vec![finding])
}

/// The bytes between a buffer and an address outside it.
pub fn distance(buffer: &Allocation, address: u64) -> u64 {
    (buffer.address.saturating_sub(address)).max(address.saturating_sub(end(buffer)))
}

impl<'s> Facts<'s> {
    /// The explanations, if the address was computed from this pointer.
    pub fn given(&self, pointer: u64) -> Findings<'s> {
        if pointer < NULL_ZONE && self.truncated(pointer).is_none() {
            return one(Finding::Null(
                self.failed.last().filter(|_| self.failed_lately()),
            ));
        }
        match self.region_at(pointer) {
            Some(own) if holds(&own.range, self.address) => self.inside(own),
            Some(own) => Ok(self.outside(own, pointer)),
            None => (self.dangling(pointer)?.into_iter())
                .map(|finding| self.under_xnack(finding))
                .collect(),
        }
    }

    /// With XNACK a GPU reaches whatever the host can (KFD `svm_range_restore_pages`).
    fn under_xnack(&self, finding: Finding<'s>) -> Result<Finding<'s>, Doubt> {
        match (finding, self.buffers.host(self.address)) {
            (finding, _) if !self.has_xnack => Ok(finding),
            (Finding::Host(_), Some(it)) if it.is_read_only && self.may_write => {
                Ok(Finding::ReadOnlyHost(it))
            }
            (Finding::Host(own), Some(it)) if own == it => Err(Doubt::Retried),
            (Finding::Host(own), _) => Ok(Finding::BeyondHost(own)),
            (finding, _) => Ok(finding),
        }
    }

    /// The explanations if the pointer is not known. `arguments` are those of the launch, if that is.
    pub fn by_address(&self, arguments: Option<&[u64]>) -> Findings<'s> {
        let address = self.address;
        if (address as i64).unsigned_abs() < NULL_ZONE {
            return self.given(0);
        } else if let Some(region) = self.region_at(address) {
            return self.inside(region);
        } else if self.buffers.is_code(address) {
            let is_written = self.may_write && (self.is_read_only)(address);
            return is_written
                .then(|| vec![Finding::ReadOnly(None)])
                .ok_or(Doubt::InCode);
        }
        // An overrun can end anywhere. So what lies here counts only if an argument points to it,
        // or, for a copy, if no buffer ends here.
        let holding = |pointer: &u64| {
            let findings = self.given(*pointer).ok()?;
            let is_borne_out = |it: &Finding| it.holds(address) && !matches!(it, Finding::Null(_));
            findings.iter().all(is_borne_out).then_some(findings)
        };
        let found = match arguments {
            Some(pointers) => pointers.iter().find_map(holding),
            None if self.buffers.live(address.wrapping_sub(1)).is_some() => None,
            None => holding(&address),
        };
        found.ok_or(Doubt::NoPointer)
    }

    /// The live buffer whose start or inside has these low 32 bits, if they are all of a pointer.
    /// Among many buffers any number would find one, and then none is named.
    pub fn truncated(&self, pointer: u64) -> Option<Finding<'s>> {
        let is_cut = pointer != 0 && (pointer >> 32 == 0 || pointer as i32 as u64 == pointer);
        let alignment = (1 << pointer.trailing_zeros().min(32)).min(BLOCK_SIZE);
        // How many numbers fit a buffer, and whether this one does.
        let starts = |it: &Allocation| (alignment, it.address as u32 == pointer as u32);
        let holds = |it: &Allocation| {
            let (offset, size) = (
                (pointer as u32).wrapping_sub(it.address as u32),
                it.size.min(BLOCK_SIZE),
            );
            (size, pointer >= NULL_ZONE && u64::from(offset) < size)
        };
        let all = || {
            self.buffers
                .handed_out()
                .filter(|it| is_cut && it.address >> 32 != 0)
        };
        let by = |test: &dyn Fn(&Allocation) -> (u64, bool)| {
            let fitting: u64 = all().map(|it| test(it).0).sum();
            all()
                .find(|it| test(it).1)
                .filter(|_| fitting <= MAX_FITTING_BY_CHANCE)
        };
        by(&starts)
            .or_else(|| by(&holds))
            .map(|buffer| Finding::Truncated(buffer.into()))
    }

    /// Whether the program has neither got the same size since, nor gone on to much else.
    fn failed_lately(&self) -> bool {
        self.failed.last().is_some_and(|failed| {
            let since = || {
                self.buffers
                    .all_live()
                    .filter(|it| it.allocated.time_ns > failed.asked.time_ns)
            };
            since().all(|it| it.size != failed.size) && since().count() <= MAX_ALLOCATIONS_SINCE
        })
    }

    /// The variable or the live buffer at an address.
    pub fn region_at(&self, address: u64) -> Option<Region> {
        (self.buffers.whole(address).as_ref().map(Region::from))
            .or_else(|| (self.variable_at)(address))
    }

    fn inside(&self, region: Region) -> Findings<'s> {
        let range = self.buffers.live(self.address).unwrap_or(&region.range);
        if region.variable.is_some() {
            return match self.may_write && (self.is_read_only)(self.address) {
                true => one(Finding::ReadOnly(Some(region))),
                false => Err(Doubt::Reachable(region.into())),
            };
        }
        if is_foreign(range, self.gpu) {
            one(Finding::OtherGpu(range.into()))
        } else if has_gpu(range.read_only_for, self.gpu) && self.may_write {
            one(Finding::ReadOnly(Some(range.into())))
        } else if range.gpu.is_none()
            && !has_gpu(range.accessible_by, self.gpu)
            && self.buffers.host(self.address).is_some()
        {
            one(Finding::NotShared(region))
        } else if self.is_unmapped_pin(range) {
            one(Finding::Unmapped(region))
        } else if self.should_be_mapped() {
            one(Finding::LostMapping(region))
        } else {
            Err(Doubt::Reachable(region.into()))
        }
    }

    fn is_unmapped_pin(&self, range: &Allocation) -> bool {
        let offset = self.address.wrapping_sub(range.address);
        let host = range.host_address.map(|host| host.wrapping_add(offset));
        self.buffers.has_host_mappings() && host.is_some_and(|it| self.buffers.host(it).is_none())
    }

    /// Whether the runtime mapped the address for this GPU before the launch, and for good. Access
    /// to other memory may have been given later, or its pages changed by the program.
    fn should_be_mapped(&self) -> bool {
        let holder = (self.proved_at).and_then(|time| self.buffers.holder(self.address, time));
        holder.is_some_and(|it| {
            it.freed.is_none()
                && it.kind == AllocationKind::Device
                && it.gpu == Some(self.gpu as u32)
        })
    }

    /// The pointer is in `own`, and the address is not.
    fn outside(&self, own: Region, pointer: u64) -> Vec<Finding<'s>> {
        if let Some(&meant) = self.unwrapped.iter().find(|&&it| holds(&own.range, it)) {
            return vec![Finding::Wrapped(own, meant)];
        }
        let reservation = self.buffers.reserved(pointer);
        let unmapped = (self.buffers.freed(self.address))
            .filter(|it| {
                it.kind == AllocationKind::Mapped || it.kind.is_block() && holds(it, pointer)
            })
            .filter(|_| own.range.kind == AllocationKind::Mapped)
            .filter(|_| reservation.is_some_and(|it| holds(it, self.address)));
        if let Some(chunk) = unmapped {
            return vec![Finding::Freed(chunk.into())];
        }
        let starts = |buffer: &Allocation| buffer.address == pointer;
        let mut findings = vec![Finding::Outside(own.clone())];
        if let Some(stale) = self.buffers.freed_with(pointer, self.address) {
            if self.is_graph && starts(stale) && !starts(&own.range) {
                findings.clear();
            }
            if starts(stale) || !starts(&own.range) {
                findings.push(Finding::Freed(stale.into()));
            }
        }
        findings.extend(
            self.shifted(&own.range, pointer)
                .map(|it| Finding::Outside(it.into())),
        );
        findings
    }

    /// The other buffers that a pointer may belong to, if it was shifted for an index that does not
    /// start at 0, or points to their end.
    fn shifted(&self, own: &Allocation, pointer: u64) -> impl Iterator<Item = &'s Allocation> {
        let first = self.first;
        let is_in = move |it: &Allocation| first.is_some_and(|first| holds(it, first));
        let (is_used, is_start, own_end) = (is_in(own), own.address == pointer, end(own));
        // A view of a tensor never starts outside it.
        let is_tensor = own.kind == AllocationKind::Tensor;
        let (address, is_unsure) = (self.address, first.is_none());
        let fits = move |it: &&Allocation| {
            let follows = it.address >= own_end && end(it) <= address;
            let is_in_reach = follows && it.address - pointer <= it.size;
            match is_start {
                true => is_in(it) && (is_in_reach || end(it) == pointer),
                false if is_unsure => is_in_reach && distance(it, address) < BLOCK_SIZE,
                false => is_in(it) && follows || is_in_reach,
            }
        };
        let is_block = own.kind.is_block();
        let others = (self.buffers.handed_out())
            .filter(move |it| !is_used && !is_tensor && !holds(it, pointer))
            .filter(move |it| !is_block || it.kind.is_block());
        others.filter(fits).take(MAX_SHIFTED)
    }

    /// The pointer is in no live buffer.
    fn dangling(&self, pointer: u64) -> Findings<'s> {
        let buffers = self.buffers;
        let registered = buffers
            .all_live()
            .find(|it| (it.host_address).is_some_and(|host| pointer.wrapping_sub(host) < it.size));
        if let Some(buffer) = registered {
            return one(Finding::Registered(buffer.into()));
        }
        let freed = (buffers.freed_with(pointer, self.address)).or_else(|| buffers.freed(pointer));
        let host = buffers.host(pointer);
        // The first access went well, so the pointer is a shifted one of the buffer that it was in.
        let worked = (self.first.and_then(|first| self.region_at(first)))
            .filter(|it| !holds(&it.range, self.address));
        let is_dead = freed.is_some_and(|it| it.address == pointer || holds(it, self.address))
            || host.is_some_and(|it| Finding::Host(it).holds(self.address));
        if let Some(region) = worked.filter(|_| !is_dead) {
            return Ok(self.outside(region.clone(), region.range.address));
        }
        match (freed, host) {
            (Some(freed), host) if host.is_none() || freed.address == pointer => {
                one(Finding::Freed(freed.into()))
            }
            (Some(freed), Some(host)) if pointer % PAGE_SIZE != MALLOC_HEADER => {
                Ok(vec![Finding::Freed(freed.into()), Finding::Host(host)])
            }
            _ if buffers.is_code(pointer) => self.by_address(Some(&[])).or(Err(Doubt::InCode)),
            (_, Some(host)) => {
                let advanced = self
                    .advanced_from(pointer)
                    .filter(|_| host.name.is_empty() && pointer != host.start);
                Ok([Finding::Host(host)]
                    .into_iter()
                    .chain(advanced.map(|it| Finding::Outside(it.into())))
                    .collect())
            }
            (_, None) => self.unaccounted(pointer),
        }
    }

    /// The buffer that a pointer may have been advanced from, as when the host adds a count of bytes
    /// to a pointer to floats. It then keeps an alignment that `malloc` seldom gives.
    fn advanced_from(&self, pointer: u64) -> Option<&'s Allocation> {
        let is_in_reach =
            |it: &&Allocation| it.gpu.is_some() && pointer.wrapping_sub(it.address) / 4 < it.size;
        let near = self.buffers.handed_out().filter(is_in_reach);
        near.last().filter(|_| pointer.is_multiple_of(256))
    }

    /// The pointer is in nothing that is or was there.
    fn unaccounted(&self, pointer: u64) -> Findings<'s> {
        let before = pointer.wrapping_sub(1);
        if let Some(own) = self.region_at(before) {
            return match holds(&own.range, self.address) {
                true => self.inside(own),
                false => one(Finding::Outside(own)),
            };
        }
        let failed = self
            .failed
            .iter()
            .rfind(|it| pointer < it.size.min(BELOW_MAPPINGS));
        let found = (self
            .buffers
            .freed(before)
            .map(|it| Finding::Freed(it.into())))
        .or_else(|| Some(Finding::Reserved(self.buffers.reserved(pointer)?.into())))
        .or_else(|| failed.map(|it| Finding::Null(Some(it))))
        .or_else(|| self.truncated(pointer));
        let is_beside =
            |it: &&Allocation| distance(it, pointer) < it.size.saturating_add(BLOCK_SIZE);
        let beside = self.buffers.neighbours(pointer).filter(is_beside);
        match (found, beside.min_by_key(|it| distance(it, pointer))) {
            (Some(finding), _) => one(finding),
            (None, Some(buffer)) => Err(Doubt::Beside(Box::new(buffer.into()))),
            // The host may have added an offset to a null pointer that we did not see it get.
            (None, None) if pointer < MAX_NULL_OFFSET && pointer.is_multiple_of(4) => {
                Ok(vec![Finding::Null(None), Finding::Wild])
            }
            (None, None) => one(Finding::Wild),
        }
    }
}

#[cfg(test)]
mod tests;
