//! The verdict on a faulting address.
//!
//! The pointer that the address was computed from decides, where it is known. Failing that, what
//! the kernel's arguments point to counts for more than what merely lies near.

use rocr_debug_emulate::trace::Origin;
use rocr_debug_snapshot::Allocation;

use super::buffers::{Buffers, end, has_gpu, holds, is_foreign};
use super::host_stacks::HostStacks;
use crate::model::{Access, Cause, CauseKind, Dispatch, Missing};
use crate::process_memory::PAGE_SIZE;
use crate::units::{bytes, duration};

/// Linux maps nothing below `vm.mmap_min_addr`, which is 64 KiB by default.
const NULL_ZONE: u64 = 64 << 10;
/// No 32-bit index of 16-byte elements reaches further from its pointer.
const MAX_INDEXED: u64 = 1 << 36;
/// The runtime rounds device memory up to this, so an overrun may cross as much before it faults.
const BLOCK_SIZE: u64 = 2 << 20;
/// glibc's `malloc` puts a block of its own mapping this far into the first page.
const MALLOC_HEADER: u64 = 16;

/// A pointer that the kernel was given or loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Base {
    value: u64,
    argument: Option<u32>,
}

/// All that is known of one faulting address.
pub struct Case<'c> {
    pub buffers: &'c Buffers<'c>,
    pub stacks: &'c HostStacks<'c>,
    /// Whether an address lies in a code object's code or constants.
    pub is_read_only: &'c dyn Fn(u64) -> bool,
    pub gpu: usize,
    /// The byte, or else the start of the page.
    pub address: u64,
    pub to_the_byte: bool,
    pub access: Option<Access>,
    pub origins: &'c [Origin],
    pub dispatch: Option<&'c Dispatch>,
    pub kernarg_address: Option<u64>,
    pub launch_time: Option<u64>,
}

/// The verdict on a thread that needs `needed` bytes of a stack of `size`.
pub fn stack_overflow(needed: u64, size: u64) -> Cause {
    let evidence = format!(
        "{} into a stack of {} for each thread; recurse less, or raise hipLimitStackSize",
        bytes(needed),
        bytes(size)
    );
    Cause {
        kind: CauseKind::StackOverflow,
        evidence,
        allocation: None,
        offset: None,
        argument: None,
    }
}

impl Case<'_> {
    /// The cause, or why none can be named.
    pub fn verdict(&self) -> Result<Cause, Missing> {
        let base = self.base();
        let cause = base
            .and_then(|base| self.by_pointer(base))
            .map_or_else(|| self.by_address(base), Ok)?;
        Ok(Cause {
            argument: base.and_then(|base| base.argument).or(cause.argument),
            ..cause
        })
    }

    /// The pointers among the arguments, each with its place in the argument segment.
    fn arguments(&self) -> impl Iterator<Item = (Base, u64)> {
        self.dispatch
            .iter()
            .flat_map(|dispatch| &dispatch.arguments)
            .flat_map(|argument| {
                argument.pointers.iter().map(|pointer| {
                    let base = Base {
                        value: pointer.value.0,
                        argument: Some(argument.index),
                    };
                    (base, u64::from(argument.offset) + u64::from(pointer.offset))
                })
            })
    }

    /// The one summand of the address that is a pointer.
    fn base(&self) -> Option<Base> {
        let as_pointer = |origin: &Origin| {
            let value = origin.value;
            let in_ledger = self
                .buffers
                .live(value)
                .or_else(|| self.buffers.freed(value));
            let Some(source) = origin.loaded_from else {
                // Registers may hold a pointer that a loop has already moved out of its buffer.
                let mut equal = self
                    .arguments()
                    .map(|pair| pair.0)
                    .filter(|base| base.value == value && value != 0);
                return match (equal.next(), equal.next()) {
                    (Some(only), None) => Some(only),
                    _ => in_ledger
                        .filter(|buffer| buffer.address == value)
                        .map(|_| Base {
                            value,
                            argument: None,
                        }),
                };
            };
            let offset = self.kernarg_address.map(|start| source.wrapping_sub(start));
            let declared = self
                .arguments()
                .find(|pair| Some(pair.1) == offset)
                .map(|pair| pair.0);
            let plausible = in_ledger.is_some() || self.buffers.host(value).is_some();
            declared.or(plausible.then_some(Base {
                value,
                argument: None,
            }))
        };
        let mut bases = self.origins.iter().filter_map(as_pointer);
        bases.next().filter(|_| bases.next().is_none())
    }

    fn cause(&self, kind: CauseKind, allocation: Option<&Allocation>, evidence: String) -> Cause {
        Cause {
            kind,
            evidence,
            allocation: allocation.map(|allocation| self.stacks.buffer(allocation)),
            offset: allocation
                .filter(|_| self.to_the_byte)
                .map(|buffer| self.address.wrapping_sub(buffer.address) as i64),
            argument: None,
        }
    }

    fn by_pointer(&self, base: Base) -> Option<Cause> {
        let source = match base.argument {
            Some(index) => format!("argument {index}"),
            None => format!("the pointer {:#x}", base.value),
        };
        if base.value < NULL_ZONE {
            let source = base
                .argument
                .map(|_| format!(", which is {source}"))
                .unwrap_or_default();
            return Some(self.null(&source));
        }
        let freed = self.buffers.freed(base.value);
        let Some(buffer) = self.buffers.live(base.value) else {
            let reused =
                self.buffers.host(base.value).is_some() || self.buffers.is_code(base.value);
            return freed
                .filter(|freed| !reused || freed.address == base.value)
                .map(|freed| self.use_after_free(freed));
        };
        if holds(buffer, self.address) {
            return None;
        }
        // A graph keeps its pointers, and a newer buffer may lie where the old one began.
        let is_graph = self.dispatch.is_some_and(|dispatch| dispatch.graph);
        let kept = |freed: &&Allocation| {
            is_graph && freed.address == base.value && buffer.address != base.value
        };
        Some(
            match freed
                .filter(kept)
                .filter(|freed| holds(freed, self.address))
            {
                Some(freed) => self.use_after_free(freed),
                None => self.outside(buffer, base.value, &format!("that {source} points into")),
            },
        )
    }

    fn by_address(&self, base: Option<Base>) -> Result<Cause, Missing> {
        let address = self.address;
        if address.wrapping_add(NULL_ZONE) < 2 * NULL_ZONE && base.is_none() {
            return Ok(self.null(""));
        }
        if let Some(buffer) = self.buffers.live(address) {
            return self.inside(buffer);
        }
        if self.buffers.is_code(address) {
            let written = self.access != Some(Access::Read) && (self.is_read_only)(address);
            let evidence =
                "in the code or the constants of a code object, which cannot be written".to_owned();
            let why = || {
                Missing::new(
                    "cause",
                    "the address lies in a loaded code object, which should be mapped",
                )
            };
            return written
                .then(|| self.cause(CauseKind::ReadOnly, None, evidence))
                .ok_or_else(why);
        }
        let pointers: Vec<Base> = base.map_or_else(
            || self.arguments().map(|pair| pair.0).collect(),
            |base| vec![base],
        );
        let (freed, host) = (self.buffers.freed(address), self.buffers.host(address));
        let given = |test: &dyn Fn(u64) -> bool| pointers.iter().any(|pointer| test(pointer.value));
        if let Some(freed) = freed.filter(|freed| {
            given(&|value| {
                if host.is_some() {
                    value == freed.address
                } else {
                    holds(freed, value)
                }
            })
        }) {
            return Ok(self.use_after_free(freed));
        }
        let from_host = host
            .is_some_and(|mapping| given(&|value| (mapping.start..mapping.end).contains(&value)));
        if !from_host && let Some(verdict) = self.near_arguments(&pointers) {
            return verdict;
        }
        match (freed, host) {
            (Some(freed), None) => Ok(self.use_after_free(freed)),
            (Some(_), Some(_)) if !given(&|value| value % PAGE_SIZE == MALLOC_HEADER) => {
                Err(Missing::new(
                    "cause",
                    "a freed buffer lay at this address, and host memory lies there now",
                ))
            }
            (_, Some(mapping)) => {
                let name = if mapping.name.is_empty() {
                    String::new()
                } else {
                    format!(" ({})", mapping.name)
                };
                let evidence = format!(
                    "ordinary host memory{name}; allocate it with hipMalloc or hipHostMalloc, or register it"
                );
                Ok(self.cause(CauseKind::HostMemory, None, evidence))
            }
            (None, None) => self.unaccounted(&pointers, base.is_some()),
        }
    }

    fn null(&self, source: &str) -> Cause {
        let (distance, side) = if (self.address as i64) < 0 {
            (self.address.wrapping_neg(), "before")
        } else {
            (self.address, "past")
        };
        let evidence = match distance {
            0 => format!("a null pointer{source}"),
            _ => format!("{} {side} a null pointer{source}", bytes(distance)),
        };
        self.cause(CauseKind::NullPointer, None, evidence)
    }

    /// `20 MiB into a 64 MiB buffer`.
    fn place_in(&self, buffer: &Allocation) -> String {
        let size = bytes(buffer.size);
        match self.address.wrapping_sub(buffer.address) {
            0 => format!("the start of a buffer of {size}"),
            offset if offset < buffer.size => format!("{} into a buffer of {size}", bytes(offset)),
            _ => format!("reached from a buffer of {size}"),
        }
    }

    fn use_after_free(&self, buffer: &Allocation) -> Cause {
        let when = match buffer
            .freed
            .as_ref()
            .map(|freed| freed.time_ns)
            .zip(self.launch_time)
        {
            Some((freed, launched)) if freed <= launched => {
                format!(" {} before this launch", duration(launched - freed))
            }
            Some((freed, launched)) => format!(" {} after this launch", duration(freed - launched)),
            None => String::new(),
        };
        self.cause(
            CauseKind::UseAfterFree,
            Some(buffer),
            format!("{} that was freed{when}", self.place_in(buffer)),
        )
    }

    fn inside(&self, buffer: &Allocation) -> Result<Cause, Missing> {
        let place = self.place_in(buffer);
        if let Some(owner) = buffer.gpu.filter(|_| is_foreign(buffer, self.gpu)) {
            let evidence = format!(
                "{place} on GPU {owner}, which GPU {} has no peer access to",
                self.gpu
            );
            Ok(self.cause(CauseKind::OtherGpu, Some(buffer), evidence))
        } else if has_gpu(buffer.read_only_for, self.gpu) && self.access != Some(Access::Read) {
            Ok(self.cause(
                CauseKind::ReadOnly,
                Some(buffer),
                format!("{place} that this GPU may only read"),
            ))
        } else if buffer.gpu.is_none()
            && !has_gpu(buffer.accessible_by, self.gpu)
            && self.buffers.host(self.address).is_some()
        {
            let evidence = format!("{place} in host memory that this GPU was not given access to");
            Ok(self.cause(CauseKind::HostMemory, Some(buffer), evidence))
        } else {
            Err(Missing::new(
                "cause",
                format!("the address is {place} that, by the ledger, this GPU can reach"),
            ))
        }
    }

    /// The size of element whose 32-bit index, had it not wrapped, would have stayed in the buffer.
    fn wrapped_element(&self, buffer: &Allocation, pointer: u64) -> Option<u64> {
        // In a buffer of 4 GiB, any index just below zero would pass for one.
        let back = pointer
            .checked_sub(self.address)
            .filter(|&back| back > BLOCK_SIZE)?;
        [1, 2, 4, 8, 16]
            .into_iter()
            .find(|size| back <= size << 31 && holds(buffer, self.address.wrapping_add(size << 32)))
    }

    fn outside(&self, buffer: &Allocation, pointer: u64, which: &str) -> Cause {
        let name = format!("the buffer of {} {which}", bytes(buffer.size));
        let distance = distance(buffer, self.address);
        let (kind, evidence) = if let Some(size) = self.wrapped_element(buffer, pointer) {
            let meant = self.address.wrapping_add(size << 32) - buffer.address;
            let evidence = format!(
                "{} before {name}; had a 32-bit offset not wrapped, it would be {} into it",
                bytes(distance),
                bytes(meant)
            );
            (CauseKind::IndexWrap, evidence)
        } else if distance > MAX_INDEXED {
            (
                CauseKind::Wild,
                format!("{} away from {name}", bytes(distance)),
            )
        } else if self.address < buffer.address {
            (
                CauseKind::Underrun,
                format!("{} before the start of {name}", bytes(distance)),
            )
        } else if distance == 0 {
            (CauseKind::Overrun, format!("just past the end of {name}"))
        } else {
            (
                CauseKind::Overrun,
                format!("{} past the end of {name}", bytes(distance)),
            )
        };
        self.cause(kind, Some(buffer), evidence)
    }

    /// The verdict from the arguments' buffers that lie within reach of the address, if any does.
    fn near_arguments(&self, pointers: &[Base]) -> Option<Result<Cause, Missing>> {
        let mut near: Vec<_> = pointers
            .iter()
            .filter_map(|pointer| Some((self.buffers.live(pointer.value)?, pointer)))
            .collect();
        let wraps = |(buffer, pointer): &(&Allocation, &Base)| {
            self.wrapped_element(buffer, pointer.value).is_some()
        };
        near.retain(|pair| {
            wraps(pair) || distance(pair.0, self.address) <= pair.0.size.saturating_add(BLOCK_SIZE)
        });
        near.sort_by_key(|pair| (!wraps(pair), distance(pair.0, self.address)));
        let &(buffer, pointer) = near.first()?;
        let abuts = self.address >= buffer.address && distance(buffer, self.address) < PAGE_SIZE;
        if !abuts
            && !wraps(&near[0])
            && near
                .iter()
                .any(|other| (other.0.address < self.address) != (buffer.address < self.address))
        {
            let why = "the address lies between two buffers of the arguments, and the pointer that it came from is not known";
            return Some(Err(Missing::new("cause", why)));
        }
        let cause = self.outside(buffer, pointer.value, "that is nearest among the arguments");
        Some(Ok(Cause {
            argument: pointer.argument,
            ..cause
        }))
    }

    fn unaccounted(&self, pointers: &[Base], has_base: bool) -> Result<Cause, Missing> {
        if self.address >> 32 == 0 && !has_base {
            if self.origins.iter().any(|origin| origin.value == 0) {
                return Ok(self.null(""));
            } else if pointers.iter().any(|pointer| pointer.value == 0) {
                return Ok(self.null("; one of the arguments is null"));
            }
        }
        if let Some(reservation) = self.buffers.reserved(self.address) {
            let evidence = format!(
                "{} that is reserved, and not mapped there",
                self.place_in(reservation)
            );
            return Ok(self.cause(CauseKind::Wild, Some(reservation), evidence));
        }
        let nearest = self
            .buffers
            .neighbours(self.address)
            .min_by_key(|buffer| distance(buffer, self.address));
        match nearest.map(|buffer| (buffer, distance(buffer, self.address))) {
            Some((buffer, ..PAGE_SIZE)) if self.address >= buffer.address => {
                Ok(self.outside(buffer, 0, "that is nearest"))
            }
            Some((_, distance))
                if !has_base && distance < MAX_INDEXED && self.origins.is_empty() =>
            {
                let why = format!(
                    "the nearest buffer is {} away, and the pointer that the address came from is not known",
                    bytes(distance)
                );
                Err(Missing::new("cause", why))
            }
            Some((_, MAX_INDEXED..)) => {
                Ok(self.cause(CauseKind::Wild, None, "far from every buffer".to_owned()))
            }
            Some((_, distance)) => Ok(self.cause(
                CauseKind::Wild,
                None,
                format!("in no buffer, and {} from the nearest", bytes(distance)),
            )),
            None => Err(Missing::new("cause", "no allocation was recorded")),
        }
    }
}

/// The bytes between a buffer and an address outside it.
fn distance(buffer: &Allocation, address: u64) -> u64 {
    buffer
        .address
        .saturating_sub(address)
        .max(address.saturating_sub(end(buffer)))
}
