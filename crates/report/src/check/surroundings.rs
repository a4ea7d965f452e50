//! The memory around one launch. The question tells of the buffers that its pointers lie in; all the
//! others are fetched only for an address that is in none of those.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;

use rocr_debug_check::{Launch, Place, Readable, World};
use rocr_debug_snapshot::bytes::part;
use rocr_debug_snapshot::check::{Extent, Question};

use super::Process;
use super::places::Places;
use crate::code::{ArgumentMetadata, Kernel, LoadedCode};

/// Where Linux and the driver put mappings.
const MAPPINGS: Range<u64> = 1 << 44..1 << 47;
/// Linux maps nothing below `vm.mmap_min_addr`.
const NULL_ZONE: u64 = 64 << 10;

pub struct Surroundings<'a> {
    question: &'a Question,
    arguments: Range<u64>,
    declared: &'a [ArgumentMetadata],
    code: &'a LoadedCode<'a>,
    process: &'a dyn Process,
    places: OnceCell<Option<Places>>,
    looked_up: RefCell<BTreeMap<u64, Option<Range<u64>>>>,
}

fn place_of(Extent { range, is_tensor }: &Extent) -> Place {
    if *is_tensor {
        Place::Tensor(range.clone())
    } else {
        Place::Buffer(range.clone())
    }
}

impl<'a> Surroundings<'a> {
    pub fn new(
        question: &'a Question,
        launch: &Launch,
        code: &'a LoadedCode<'a>,
        kernel: &Kernel,
        process: &'a dyn Process,
    ) -> Self {
        Self {
            question,
            arguments: launch.arguments.clone(),
            declared: code.kernel_metadata(kernel).map_or(&[], |it| &it.arguments),
            code,
            process,
            places: OnceCell::new(),
            looked_up: RefCell::default(),
        }
    }

    /// The addresses of which the question did not tell, or told something else.
    pub fn looked_up(self) -> Vec<(u64, Option<Range<u64>>)> {
        self.looked_up.into_inner().into_iter().collect()
    }

    fn told(&self, address: u64) -> Option<Place> {
        let buffers = &self.question.buffers;
        buffers
            .iter()
            .find(|it| it.0 == address)
            .map(|it| place_of(&it.1))
    }

    fn fetched(&self, address: u64) -> Place {
        let places = self.places.get_or_init(|| Places::fetch(self.process));
        places
            .as_ref()
            .map_or(Place::Unlisted, |it| it.at(address, self.process))
    }

    /// Whether the whole list of buffers says anything else of the pointers than the question did,
    /// as it may where buffers overlap, or for a graph's launch.
    pub fn learns_better(&self) -> bool {
        (self.question.buffers.iter())
            .any(|(address, extent)| self.fetched(*address) != place_of(extent))
    }

    /// The arguments, the packet, and the small buffers that came with the question.
    fn copies(&self) -> impl Iterator<Item = (u64, &[u8], bool)> {
        let Question {
            arguments,
            packet,
            packet_address,
            contents,
            ..
        } = self.question;
        let own = [
            (self.arguments.start, &arguments[..], true),
            (*packet_address, &packet[..], true),
        ];
        own.into_iter()
            .chain(contents.iter().map(|it| (it.0, &it.1[..], false)))
    }

    fn in_own_code(&self, address: u64) -> Option<Range<u64>> {
        let object = self.code.loaded_at(address)?;
        let whole = object.load_base..object.load_base + object.load_size;
        Some(self.code.variable_at(address).map_or(whole, |it| it.1))
    }
}

impl World for Surroundings<'_> {
    fn readable(&self, address: u64) -> Option<Readable> {
        let mut copies = self.copies().map(|(start, bytes, is_constant)| Readable {
            range: start..start + bytes.len() as u64,
            is_constant,
        });
        copies.find(|it| it.range.contains(&address)).or_else(|| {
            let is_constant = self.code.is_read_only(address);
            let range =
                (is_constant || self.question.is_held).then(|| self.place(address).live())??;
            Some(Readable { range, is_constant })
        })
    }

    fn read(&self, range: Range<u64>) -> Option<Vec<u8>> {
        let size = range.end - range.start;
        let copied = self
            .copies()
            .find_map(|(start, bytes, _)| part(bytes, range.start.checked_sub(start)?, size));
        copied.map(<[u8]>::to_vec).or_else(|| {
            let mut bytes = vec![0; size as usize];
            (self.process.read_memory(range.start, &mut bytes) == bytes.len()).then_some(bytes)
        })
    }

    fn is_pointer(&self, address: u64, value: u64) -> bool {
        let offset = address.wrapping_sub(self.arguments.start);
        let holds_it =
            |it: &&ArgumentMetadata| offset.wrapping_sub(it.offset.into()) < u64::from(it.size);
        match self.declared.iter().find(holds_it) {
            Some(argument) if argument.is_pointer() => offset == u64::from(argument.offset),
            Some(argument)
                if offset + 8 > u64::from(argument.offset) + u64::from(argument.size) =>
            {
                false
            }
            _ => MAPPINGS.contains(&value) || self.told(value).is_some(),
        }
    }

    fn place(&self, address: u64) -> Place {
        if let Some(range) = self.in_own_code(address) {
            return Place::Buffer(range);
        } else if (address as i64).unsigned_abs() < NULL_ZONE {
            return Place::Nothing;
        }
        let told = self.told(address);
        let place = told
            .clone()
            .filter(|_| self.places.get().is_none())
            .unwrap_or_else(|| self.fetched(address));
        if told.as_ref() != Some(&place) {
            self.looked_up.borrow_mut().insert(address, place.live());
        }
        place
    }

    fn line(&self, pc: u64) -> String {
        let frames = self
            .code
            .code_file(pc)
            .map(|it| it.frames(pc))
            .unwrap_or_default();
        format!(
            "{:?}",
            frames
                .iter()
                .map(|it| (&it.file, it.line))
                .collect::<Vec<_>>()
        )
    }
}
