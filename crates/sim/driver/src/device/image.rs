//! What a loaded code object says about its kernels, read from the GPU's memory.

use crate::abi::structures;
use crate::address_space::AddressSpace;
use crate::host::PAGE;

structures! {
    Segment { kind: u32, flags: u32, offset: u64, address: u64, rest: [u64; 4] }
    Symbol { name: u32, info: u32, value: u64, size: u64 }
}

/// The ELF image that holds a kernel's descriptor.
pub struct Image<'a> {
    memory: &'a AddressSpace,
    pub start: u64,
}

impl<'a> Image<'a> {
    pub fn holding(memory: &'a AddressSpace, descriptor: u64) -> Option<Self> {
        let (mapping, _) = memory.mapping(descriptor)?;
        let pages = (mapping.start / PAGE..=descriptor / PAGE).rev();
        let is_header = |&page: &u64| {
            memory
                .load(page)
                .is_ok_and(|magic: [u8; 4]| &magic == b"\x7fELF")
        };
        let start = pages.map(|page| page * PAGE).find(is_header)?;
        Some(Self { memory, start })
    }

    /// Entries of `T` from `offset` on, for as long as they can be read.
    fn table<T: zerocopy::FromBytes + zerocopy::IntoBytes>(
        &self,
        offset: u64,
    ) -> impl Iterator<Item = T> {
        let first = self.start.wrapping_add(offset);
        (0..).map_while(move |index| {
            self.memory
                .load(first.wrapping_add(index * size_of::<T>() as u64))
                .ok()
        })
    }

    fn dynamic_entry(&self, wanted: u64) -> Option<u64> {
        const PROGRAM_HEADERS: u64 = 32;
        const PT_DYNAMIC: u32 = 2;
        let mut segments = self.table::<Segment>(self.table(PROGRAM_HEADERS).next()?);
        let dynamic = segments.find(|segment| segment.kind == PT_DYNAMIC)?;
        let mut entries = self
            .table(dynamic.address)
            .take_while(|&[tag, _]: &[u64; 2]| tag != 0);
        entries.find_map(|[tag, value]| (tag == wanted).then_some(value))
    }

    /// The symbol of the kernel whose descriptor this is.
    pub fn kernel_name(&self, descriptor: u64) -> Option<String> {
        const DT_HASH: u64 = 4;
        const DT_STRTAB: u64 = 5;
        const DT_SYMTAB: u64 = 6;
        let count: u32 = self.table(self.dynamic_entry(DT_HASH)?).nth(1)?;
        let strings = self.dynamic_entry(DT_STRTAB)?;
        let symbols = self
            .table::<Symbol>(self.dynamic_entry(DT_SYMTAB)?)
            .take(count as usize);
        symbols
            .filter(|symbol| symbol.value == descriptor - self.start)
            .find_map(|symbol| {
                let name = self
                    .table(strings.wrapping_add(symbol.name.into()))
                    .take_while(|&byte: &u8| byte != 0);
                Some(
                    String::from_utf8(name.collect())
                        .ok()?
                        .strip_suffix(".kd")?
                        .to_owned(),
                )
            })
    }
}

/// ROCr's own kernels lie in no ELF image, and HIP's have a prefix.
pub fn is_runtime_kernel(memory: &AddressSpace, descriptor: u64) -> bool {
    let Some(image) = Image::holding(memory, descriptor) else {
        return memory.mapping(descriptor).is_some();
    };
    let name = image.kernel_name(descriptor);
    name.is_some_and(|name| name.starts_with("__amd_rocclr_"))
}
