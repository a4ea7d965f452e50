//! The parameters of Triton's kernels, which their code objects do not name.
//!
//! Triton's cache has each kernel's IR beside its code object. The IR lists the parameters as
//! they are passed: without constexprs and those specialised to 1, and with tuples flattened.

mod cache;
mod ir;

use object::{Object, ObjectSection};
use rocr_debug_snapshot::target::Target;

use crate::answers::TritonParameter;
use crate::elf::ElfFile;

/// Whether Triton made a code object. It names itself in the line tables, or else its linker does.
pub(super) fn made(file: &ElfFile) -> bool {
    let has = |section: &str, mark: &[u8]| {
        let data = (file.elf()).and_then(|elf| elf.section_by_name(section)?.data().ok());
        data.is_some_and(|data| data.windows(mark.len()).take(256).any(|it| it == mark))
    };
    let producer = || {
        let dwarf = file.dwarf()?;
        let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
        let mut entries = unit.entries();
        let producer = (entries.next_dfs().ok()??).attr_value(gimli::DW_AT_producer)?;
        dwarf.attr_string(&unit, producer).ok()
    };
    has(".comment", b"/triton-lang/") || producer().is_some_and(|name| *name == *b"triton")
}

/// The parameters of the kernel `name`, from the cache entries that hold just this code object.
pub(super) fn parameters(
    target: &dyn Target,
    name: &str,
    code_object: &[u8],
) -> Result<Vec<TritonParameter>, String> {
    let texts = cache::ir_of(&cache::directories(target), name, code_object)?;
    let lists: Option<Vec<_>> = (texts.iter().map(|it| ir::parameters(it, name))).collect();
    let lists = lists.ok_or("the kernel's IR in Triton's cache cannot be understood")?;
    let mut lists = lists.into_iter();
    let first = lists.next().ok_or("the kernel is not in Triton's cache")?;
    let common = lists.try_fold(first, common);
    Ok(common.ok_or("Triton's cache has several kernels with this code")?)
}

/// What two kernels with the same machine code agree on, such as copies of floats and of integers.
fn common(one: Vec<TritonParameter>, other: Vec<TritonParameter>) -> Option<Vec<TritonParameter>> {
    let is_as_long = one.len() == other.len();
    let agreed = |(one, other): (TritonParameter, TritonParameter)| TritonParameter {
        name: one.name.filter(|it| Some(it) == other.name.as_ref()),
        ir_type: one.ir_type.filter(|it| Some(it) == other.ir_type.as_ref()),
    };
    is_as_long.then(|| one.into_iter().zip(other).map(agreed).collect())
}
