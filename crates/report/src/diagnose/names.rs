//! The source's names for the pointers in an expression, and for the places that it loads from.

use std::collections::HashSet;

use rocr_debug_emulate::expression::{Base, Expression, Number};
use rocr_debug_emulate::memory::{Memory, Space};

use super::buffers::Buffers;
use super::emulated_wave::EmulatedWave;
use super::launch::{Element, Encoding, Field, Member, Signature};

/// `lists[2][5]` has two.
const MAX_INDIRECTIONS: u32 = 2;
const MAX_NAMED: usize = 4;

/// A pointer that an address may have been computed from.
#[derive(Clone, Debug)]
pub struct Pointer {
    pub value: u64,
    pub name: Option<String>,
    pub element: Option<Element>,
    /// Whether it has a type that was not followed, so that not even a load's size is an element's.
    pub is_opaque: bool,
    /// Whether debug info calls it a pointer, which then need not point to anything.
    is_declared: bool,
    /// The argument that it is.
    pub field: Option<Field>,
    /// Where it was read, if that is known.
    pub place: Option<u64>,
    /// Its two words, if the thread loaded them.
    pub words: Option<Number>,
}

impl Pointer {
    /// One that no kernel has, and that has no type.
    pub fn named(value: u64, name: &str) -> Self {
        Self {
            value,
            name: Some(name.to_owned()),
            element: None,
            is_opaque: true,
            is_declared: true,
            field: None,
            place: None,
            words: None,
        }
    }

    /// The number or the pointer that begins at an address, in the array that this points to.
    pub fn member_at(&self, address: u64) -> Option<&Member> {
        let element = self.element.as_ref()?;
        let offset = address.wrapping_sub(self.value) as i64;
        let within = offset.checked_rem_euclid(element.size as i64)? as u64;
        element
            .members
            .iter()
            .find(|member| member.offset == within)
    }

    /// `table[12]`, or `element 12 of argument 1`.
    pub fn indexed(&self, index: i64) -> Option<String> {
        Some(match self.name.as_deref()? {
            name if self.is_opaque || name.contains(' ') && self.words.is_some() => return None,
            name if name.contains(' ') => format!("element {index} of {name}"),
            name if index == 0 && self.field.as_ref().is_some_and(|it| it.is_reference) => {
                name.to_owned()
            }
            name => format!("{name}[{index}]"),
        })
    }
}

/// The pointers of one address.
pub struct Pointers {
    pub candidates: Vec<Pointer>,
    /// Whether the true one may be missing from them.
    pub is_doubtful: bool,
    /// The known summands of the address's low word.
    pub low_words: Vec<u32>,
}

pub struct Names<'n> {
    pub emulated: &'n EmulatedWave<'n>,
    pub expression: &'n Expression,
    pub buffers: &'n Buffers<'n>,
    signature: Signature,
}

impl<'n> Names<'n> {
    pub fn new(
        emulated: &'n EmulatedWave<'n>,
        expression: &'n Expression,
        buffers: &'n Buffers<'n>,
    ) -> Self {
        let signature = (emulated.kernel.as_ref()).and_then(|it| Signature::of(emulated.code, it));
        Self {
            emulated,
            expression,
            buffers,
            signature: signature.unwrap_or_default(),
        }
    }

    /// The explicit argument at an address.
    pub fn field(&self, address: u64) -> Option<Field> {
        self.signature.field(address.checked_sub(self.start()?)?)
    }

    fn start(&self) -> Option<u64> {
        Some(self.signature.start(&self.emulated.packet?))
    }

    /// The only argument that has this value.
    pub fn argument_equal_to(&self, value: u64) -> Option<Pointer> {
        let read = |at: &u64| self.emulated.read(Space::Global(*at), 8, 0) == Some(value);
        let places = self.emulated.arguments()?.step_by(8).filter(read);
        let mut fields = places.filter_map(|at| self.field(at));
        let field = (fields.next()).filter(|_| value >> 32 != 0 && fields.next().is_none())?;
        Some(self.argument(value, field))
    }

    fn argument(&self, value: u64, field: Field) -> Pointer {
        Pointer {
            value,
            name: Some(field.name.clone()),
            element: field.element.clone(),
            is_opaque: field.has_type_name && field.element.is_none(),
            is_declared: field.declared.is_some_and(|it| it.1 == Encoding::Pointer),
            place: self.start().map(|it| it.wrapping_add(field.offset)),
            field: Some(field),
            words: None,
        }
    }

    /// A pointer of which only the place is known that it was read from.
    pub fn read_at(&self, value: u64, place: Option<u64>) -> Pointer {
        match place.and_then(|it| self.field(it)) {
            Some(field) => self.argument(value, field),
            None => self
                .of_base(Base::Fixed(value), 0)
                .unwrap_or_else(|| Pointer::named(value, "a pointer")),
        }
    }

    /// The name of the variable that is just these bytes.
    pub fn whole_variable(&self, address: u64, size: u64) -> Option<String> {
        let (name, range) = self.emulated.code.variable_at(address)?;
        (range == (address..address.saturating_add(size))).then_some(name)
    }

    pub fn pointers(&self, address: Number) -> Pointers {
        self.pointers_within(address, MAX_INDIRECTIONS)
    }

    /// The only pointer of an address.
    pub fn pointer(&self, address: Number) -> Option<Pointer> {
        only(self.pointers(address))
    }

    fn pointers_within(&self, address: Number, indirections: u32) -> Pointers {
        let bases = self.expression.bases(address);
        let (mut is_open, mut candidates) = (bases.is_open, Vec::<Pointer>::new());
        let mut seen = HashSet::new();
        // A loop may add up any number of 64-bit offsets, which are not worth a name.
        let indirections = if bases.found.len() > MAX_NAMED {
            0
        } else {
            indirections
        };
        for &base in &bases.found {
            let pointer = self.of_base(base, indirections);
            is_open |= pointer.is_none() && matches!(base, Base::Loaded(_));
            candidates.extend(pointer.filter(|it| seen.insert((it.value, it.name.clone()))));
        }
        // The others are 64-bit offsets, unless there is nothing else to be the pointer.
        let is_sure = candidates.iter().any(|it| self.is_pointer(it));
        if is_sure {
            candidates.retain(|it| self.is_pointer(it));
        } else if candidates.len() > 1
            && self
                .expression
                .value(address)
                .is_some_and(|it| it >> 40 == 0)
        {
            let is_integer =
                |it: &Pointer| it.field.as_ref().is_some_and(|it| it.declared.is_some());
            candidates.retain(|it| !is_integer(it));
            if candidates.iter().any(|it| it.value == 0) {
                candidates.retain(|it| it.value == 0);
            }
        }
        Pointers {
            is_doubtful: bases.is_doubtful || !is_sure && (is_open || candidates.len() > 1),
            candidates,
            low_words: bases.low_words,
        }
    }

    fn is_pointer(&self, pointer: &Pointer) -> bool {
        let buffers = self.buffers;
        let is_known = |at| buffers.live(at).or_else(|| buffers.freed(at)).is_some();
        pointer.is_declared
            || is_known(pointer.value)
            || is_known(pointer.value.wrapping_sub(1))
            || buffers.host(pointer.value).is_some() && pointer.value >> 32 != 0
            || buffers.is_code(pointer.value)
    }

    fn of_base(&self, base: Base, indirections: u32) -> Option<Pointer> {
        let plain = |value| Pointer {
            value,
            name: None,
            element: None,
            is_opaque: false,
            is_declared: false,
            field: None,
            place: None,
            words: None,
        };
        let variable = |value| {
            let (name, range) = self.emulated.code.variable_at(value)?;
            Some(Pointer {
                name: (range.start == value).then_some(name),
                ..plain(value)
            })
        };
        match base {
            Base::Fixed(value) => variable(value).or(Some(plain(value))),
            // A loop may have advanced it, so it counts only where it is sure to be a start.
            Base::Held(value) => {
                let known = self
                    .buffers
                    .live(value)
                    .or_else(|| self.buffers.freed(value));
                let start = known.filter(|it| it.address == value).map(|_| plain(value));
                self.argument_equal_to(value).or(start)
            }
            Base::Loaded(words) => {
                let value = self.expression.value(words)?;
                let (load, place) = self.expression.load(words.low)?;
                // The stack and shared memory hold addresses that are under way, too.
                let Some(place) = place.filter(|&it| Space::of(it) == Space::Global(it)) else {
                    return self.of_base(Base::Held(value), indirections);
                };
                if let Some(field) = self.field(place) {
                    return Some(self.argument(value, field));
                } else if self.emulated.is_constant(place) {
                    return variable(value).or(Some(plain(value)));
                }
                let outer = (indirections.checked_sub(1))
                    .and_then(|left| only(self.pointers_within(load.address, left)));
                let member = outer.as_ref().and_then(|it| it.member_at(place));
                Some(Pointer {
                    name: (self.whole_variable(place, 8))
                        .or_else(|| place_name(outer.as_ref()?, place, 8)),
                    element: member.and_then(|it| it.element.clone()),
                    is_opaque: member.is_some_and(|it| it.element.is_none()),
                    is_declared: member.is_some_and(|it| it.encoding == Encoding::Pointer),
                    place: Some(place),
                    words: Some(words),
                    ..plain(value)
                })
            }
        }
    }
}

fn only(pointers: Pointers) -> Option<Pointer> {
    let [pointer] = <[Pointer; 1]>::try_from(pointers.candidates).ok()?;
    (!pointers.is_doubtful).then_some(pointer)
}

/// The name of `size` bytes at an address that was computed from a pointer.
pub fn place_name(pointer: &Pointer, address: u64, size: u64) -> Option<String> {
    let offset = address.wrapping_sub(pointer.value) as i64;
    let stride = pointer
        .element
        .as_ref()
        .map_or(size, |element| element.size) as i64;
    let (index, within) = (
        offset.checked_div_euclid(stride)?,
        offset.rem_euclid(stride),
    );
    match stride.cmp(&(size as i64)) {
        std::cmp::Ordering::Equal if within == 0 && !pointer.is_opaque => pointer.indexed(index),
        // Nothing describes a pointer inside a structure, so the name says what it counts.
        std::cmp::Ordering::Equal
            if within == 0 && (pointer.field.as_ref()).is_some_and(|it| it.declared.is_none()) =>
        {
            let name = pointer.name.as_ref()?;
            Some(format!("element {index} (of {size} bytes) of {name}"))
        }
        std::cmp::Ordering::Greater => {
            let element = pointer.indexed(index)?;
            Some(
                match pointer
                    .member_at(address)
                    .filter(|it| it.size == size && !element.contains(' '))
                {
                    Some(member) => element + &member.path,
                    None => format!("byte {within} of {element}"),
                },
            )
        }
        _ if pointer.words.is_some() => None,
        _ => Some(format!("byte {offset} of {}", pointer.name.as_ref()?)),
    }
}
