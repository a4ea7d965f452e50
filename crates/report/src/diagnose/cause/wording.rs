//! The English of a cause. Each phrase reads on from the faulting address.

use rocr_debug_snapshot::options::LibraryPath;
use rocr_debug_snapshot::{Allocation, AllocationKind};

use super::rules::{Doubt, Finding, Region, distance};
use crate::diagnose::buffers::summary;
use crate::diagnose::host_stacks::HostStacks;
use crate::diagnose::names::Pointer;
use crate::model::{CauseKind, Frame};
use crate::stacks::call_sites;
use crate::units::{bytes, duration, grouped};

pub struct Wording<'w> {
    pub address: u64,
    /// False if the address is only its page's.
    pub to_the_byte: bool,
    pub pointer: Option<&'w Pointer>,
    pub gpu: usize,
    /// When the program asked for the work, and what that is.
    pub asked: Option<(u64, &'static str)>,
    pub stacks: &'w HostStacks<'w>,
    pub library_paths: &'w [LibraryPath],
    /// Whether the kernel is an OpenMP region.
    pub is_openmp: bool,
}

pub fn kind(finding: &Finding, address: u64) -> CauseKind {
    match finding {
        Finding::Null(_) => CauseKind::NullPointer,
        Finding::Freed(_) | Finding::Unmapped(_) => CauseKind::UseAfterFree,
        Finding::BeyondHost(mapping) if address < mapping.start => CauseKind::Underrun,
        Finding::LostMapping(_) => CauseKind::LostMapping,
        Finding::Outside(region) if address < region.range.address => CauseKind::Underrun,
        Finding::Outside(_) | Finding::BeyondHost(_) => CauseKind::Overrun,
        Finding::Wrapped(..) => CauseKind::IndexWrap,
        Finding::Host(_) | Finding::Registered(_) | Finding::NotShared(_) => CauseKind::HostMemory,
        Finding::OtherGpu(_) => CauseKind::OtherGpu,
        Finding::ReadOnly(_) | Finding::ReadOnlyHost(_) => CauseKind::ReadOnly,
        Finding::Truncated(_) | Finding::Reserved(_) | Finding::Wild => CauseKind::Wild,
    }
}

/// The verdict on a thread that needs `needed` bytes of a stack of `size`.
pub fn stack_overflow(needed: u64, size: u64) -> String {
    // HIP 6 gives no more than this, whatever the limit is set to.
    let raise = if size == 16 << 10 {
        ""
    } else {
        ", or raise hipLimitStackSize"
    };
    format!(
        "{} into a stack of {} for each thread; recurse less{raise}",
        bytes(needed),
        bytes(size)
    )
}

pub fn own_array(offset: u32, size: u64) -> String {
    let place = match offset as i32 {
        ..0 => format!("{} before", bytes(offset.wrapping_neg().into())),
        _ => format!("{} into", bytes(offset.into())),
    };
    format!(
        "outside an array of the thread's own: {place} its stack, which has {}",
        bytes(size)
    )
}

pub fn shared_memory(offset: i64, size: u32) -> String {
    format!(
        "byte {offset} of a block's shared memory, which has {}",
        bytes(size.into())
    )
}

pub fn misplaced_base(offset: u32, place: &str) -> String {
    format!(
        "byte {offset} of {place}; but the base address is outside that memory until the instruction's offset is added, and the GPU rejects that"
    )
}

impl Wording<'_> {
    fn called(&self, stack: &[Frame]) -> String {
        call_sites(stack, self.library_paths)
    }

    pub fn evidence(&self, finding: &Finding) -> String {
        let element = self.element();
        let lead = element
            .as_ref()
            .map(|it| format!("{it}, "))
            .unwrap_or_default();
        let name = self.pointer.and_then(|pointer| pointer.name.as_deref());
        let through = |text: String| match name.filter(|_| element.is_none()) {
            Some(name) => format!("through {name}: {text}"),
            None => format!("{lead}{text}"),
        };
        match finding {
            Finding::Null(failed) => {
                let failure = failed.map(|failed| {
                    let caller = self.called(&self.stacks.frames_of(&failed.asked));
                    format!(
                        "; an allocation of {} had failed{caller}",
                        bytes(failed.size)
                    )
                });
                self.null(name) + &failure.unwrap_or_default()
            }
            Finding::Freed(region) => through(self.freed(region)),
            Finding::Outside(region) => self.outside(region),
            Finding::Wrapped(region, meant) => format!(
                "{}; had a 32-bit offset not wrapped, it would be {} into it",
                self.outside(region),
                bytes(meant - region.range.address)
            ),
            Finding::Host(mapping) => {
                let name = Some(&mapping.name).filter(|name| !name.is_empty());
                let name = name.map(|name| format!(" ({name})")).unwrap_or_default();
                // A pointer into a program's own file that the kernel loaded is mostly to a vtable.
                let is_loaded = self.pointer.is_some_and(|it| it.words.is_some());
                let remedy = match is_loaded && mapping.name.starts_with('/') {
                    true => "",
                    false if self.is_openmp => {
                        "; name it in a map clause, as in map(tofrom: p[0:n]) or map(s, s.p[0:n])"
                    }
                    false => "; allocate it with hipMalloc or hipHostMalloc, or register it",
                };
                through(format!("ordinary host memory{name}{remedy}"))
            }
            Finding::Registered(region) => through(format!(
                "the host's address of {} of registered memory; the GPU's comes from hipHostGetDevicePointer",
                bytes(region.range.size)
            )),
            Finding::NotShared(region) => through(format!(
                "{} in host memory that this GPU was not given access to",
                self.place_in(region)
            )),
            Finding::OtherGpu(region) => through(format!(
                "{} on GPU {}, which GPU {} has no peer access to",
                self.place_in(region),
                region.range.gpu.unwrap_or_default(),
                self.gpu
            )),
            Finding::ReadOnly(Some(region)) if region.variable.is_none() => through(format!(
                "{} that this GPU may only read",
                self.place_in(region)
            )),
            Finding::ReadOnly(_) => through(
                "in the code or the constants of a code object, which cannot be written".to_owned(),
            ),
            Finding::Truncated(region) => through(format!(
                "a pointer cut to 32 bits, which are those of {} at {:#x}",
                Self::sized(region),
                region.range.address
            )),
            Finding::Reserved(region) => through(format!(
                "{} that is reserved, and not mapped there",
                self.place_in(region)
            )),
            Finding::Unmapped(region) => through(format!(
                "{} of registered host memory, which the program has since freed or unmapped",
                self.place_in(region)
            )),
            Finding::BeyondHost(mapping) => through(match self.address.checked_sub(mapping.end) {
                Some(0) => "just past the end of the host memory that it points into".to_owned(),
                Some(distance) => format!(
                    "{} past the end of the host memory that it points into",
                    bytes(distance)
                ),
                None => format!(
                    "{} before the host memory that it points into",
                    bytes(mapping.start.wrapping_sub(self.address))
                ),
            }),
            Finding::ReadOnlyHost(_) => {
                through("host memory that the program may only read".to_owned())
            }
            Finding::LostMapping(region) => through(format!(
                "{} that is allocated, and that this GPU was given",
                self.place_in(region)
            )),
            Finding::Wild => through(match self.pointer {
                Some(pointer) => format!("the pointer {:#x} belongs to no buffer", pointer.value),
                None => "computed from no buffer's pointer".to_owned(),
            }),
        }
    }

    pub fn misaligned(&self, size: u32, region: &Region) -> String {
        let name = self.pointer.and_then(|pointer| pointer.name.as_deref());
        format!(
            "{}{}, and not {size}-aligned as an atomic of {size} bytes must be",
            name.map(|name| format!("through {name}: "))
                .unwrap_or_default(),
            self.place_in(region)
        )
    }

    /// One of several explanations, with the calls that tell its buffer from the others.
    pub fn alternative(&self, finding: &Finding) -> String {
        let Some(Region { range, .. }) = finding.region() else {
            return match finding {
                Finding::Null(_) if self.is_openmp => "a null pointer plus an offset".to_owned(),
                Finding::Null(_) => {
                    "a null pointer plus an offset, as after a failed hipMalloc".to_owned()
                }
                Finding::Host(_) => "a pointer to host memory".to_owned(),
                Finding::Wild => "a pointer that belongs to no buffer".to_owned(),
                _ => self.evidence(finding),
            };
        };
        let buffer = self.stacks.buffer(range);
        let events = [
            ("allocated", &buffer.allocation_stack),
            ("freed", &buffer.free_stack),
        ];
        let events = events.iter().filter(|event| !event.1.is_empty());
        let events: String = events
            .map(|(event, frames)| format!(", {event}{}", self.called(frames)))
            .collect();
        let what = match kind(finding, self.address) {
            CauseKind::UseAfterFree => "a use after free of",
            CauseKind::Overrun => "an overrun of",
            CauseKind::Underrun => "an underrun of",
            _ => return self.evidence(finding),
        };
        format!(
            "{what} the {} of {} at {:#x}{events}",
            buffer.noun(),
            bytes(range.size),
            range.address
        )
    }

    pub fn among(&self, kind: CauseKind, count: usize) -> String {
        let place = match kind {
            CauseKind::Overrun => "past the end of",
            CauseKind::Underrun => "before the start of",
            _ => "reached from",
        };
        format!("{place} one of {count} buffers, to any of which its pointer may belong")
    }

    pub fn doubt(&self, doubt: &Doubt) -> String {
        match doubt {
            Doubt::Reachable(region) if region.variable.is_none() && region.range.gpu.is_none() => {
                format!(
                    "the address is {} that this GPU should be able to reach, unless access was given too late or taken away",
                    self.place_in(region)
                )
            }
            Doubt::Reachable(region) => format!(
                "the address is {} that this GPU should be able to reach",
                self.place_in(region)
            ),
            Doubt::Beside(region) => {
                let pointer = self.pointer.map_or(0, |it| it.value);
                format!(
                    "its pointer lies in no buffer, {} {} {} at {:#x}",
                    bytes(distance(&region.range, pointer)),
                    if pointer < region.range.address {
                        "before"
                    } else {
                        "after"
                    },
                    Self::sized(region),
                    region.range.address
                )
            }
            Doubt::InCode => "it leads to a loaded code object, which should be mapped".to_owned(),
            Doubt::Retried => {
                "the address is host memory, which with XNACK on the GPU should reach".to_owned()
            }
            Doubt::NoPointer => "the pointer that the address came from is not known".to_owned(),
        }
    }

    /// `table[12]`
    fn element(&self) -> Option<String> {
        let pointer = self.pointer.filter(|_| self.to_the_byte)?;
        let size = i64::try_from(pointer.element.as_ref()?.size).ok()?;
        let offset = self.address.wrapping_sub(pointer.value) as i64;
        pointer.indexed(offset.checked_div_euclid(size)?)
    }

    fn null(&self, name: Option<&str>) -> String {
        let source = name
            .map(|name| format!(", which is {name}"))
            .unwrap_or_default();
        let side = if (self.address as i64) < 0 {
            "before"
        } else {
            "past"
        };
        match (self.address as i64).unsigned_abs() {
            0 => format!("a null pointer{source}"),
            distance => format!("{} {side} a null pointer{source}", bytes(distance)),
        }
    }

    /// `a buffer of 4 KiB`, or `the variable counts, of 64 bytes`.
    fn sized(region: &Region) -> String {
        match &region.variable {
            Some(name) => format!("the variable {name}, of {}", bytes(region.range.size)),
            None => summary(&region.range).sized(),
        }
    }

    /// `a buffer of 65,536 floats`, if the pointer is the start of so many.
    fn counted(&self, region: &Region) -> Option<String> {
        let size = region.range.size;
        let whole = self
            .pointer
            .filter(|it| it.value == region.range.address && region.variable.is_none())
            .filter(|_| region.range.label.is_none())?;
        let element = whole
            .element
            .as_ref()
            .filter(|it| size > it.size && size.is_multiple_of(it.size))?;
        let (count, noun) = (grouped(size / element.size), summary(&region.range).noun());
        Some(
            match element
                .name
                .bytes()
                .all(|c| c.is_ascii_lowercase() || c == b' ')
            {
                true => format!("a {noun} of {count} {}s", element.name),
                false => format!("a {noun} of {count} elements of {}", bytes(element.size)),
            },
        )
    }

    /// `20 MiB into a buffer of 64 MiB`.
    fn place_in(&self, region: &Region) -> String {
        let sized = Self::sized(region);
        match self.address.wrapping_sub(region.range.address) {
            0 => format!("the start of {sized}"),
            offset if offset < region.range.size => format!("{} into {sized}", bytes(offset)),
            _ => format!("reached from {sized}"),
        }
    }

    fn outside(&self, region: &Region) -> String {
        let is_before = self.address < region.range.address;
        let (side, edge) = if is_before {
            ("before", "start")
        } else {
            ("past", "end")
        };
        let distance = match distance(&region.range, self.address) {
            0 => "just".to_owned(),
            distance => bytes(distance),
        };
        let sized = Self::sized(region);
        let name = self.pointer.and_then(|pointer| pointer.name.as_deref());
        match (self.element(), name.filter(|_| region.variable.is_none())) {
            (Some(element), _) => {
                let whole = self.counted(region).unwrap_or(sized);
                format!("{element}, in {whole}: {distance} {side} its {edge}")
            }
            (None, Some(name)) => {
                format!("through {name}: {distance} {side} the {edge} of {sized}")
            }
            (None, None) => format!("{distance} {side} the {edge} of {sized}"),
        }
    }

    fn freed(&self, region: &Region) -> String {
        let Allocation { freed, kind, .. } = &region.range;
        let when = match freed.as_ref().map(|it| it.time_ns).zip(self.asked) {
            Some((freed, (asked, work))) if freed <= asked => {
                format!(" {} before this {work}", duration(asked - freed))
            }
            Some((freed, (asked, work))) => {
                format!(" {} after this {work}", duration(freed - asked))
            }
            None => String::new(),
        };
        let how = if *kind == AllocationKind::Mapped {
            "unmapped"
        } else {
            "freed"
        };
        format!("{} that was {how}{when}", self.place_in(region))
    }
}
