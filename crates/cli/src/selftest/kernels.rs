//! The embedded kernels.

const SOURCE: &str = include_str!("../../kernels/selftest.cl");
const CODE_OBJECTS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

/// The name of their source file.
pub const FILE_NAME: &str = "selftest.cl";

/// The code object for a processor, if the build's clang could make one.
pub fn code_object(isa: &str) -> Option<&'static [u8]> {
    CODE_OBJECTS.iter().find(|it| it.0 == isa).map(|it| it.1)
}

/// The number of the line at which a kernel goes wrong.
pub fn line_to_blame(kernel: &str) -> Option<u32> {
    let comment = format!("// blame: {kernel}");
    let mut lines = (1..).zip(SOURCE.lines());
    lines.find_map(|(number, line)| line.ends_with(&comment).then_some(number))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use object::{FileFlags, Object};
    use rocr_debug_snapshot::isa::ISAS;

    use super::*;

    #[test]
    fn each_processor_that_llvm_has_kept_has_a_code_object_marked_as_its_own() {
        let mut marks = HashSet::new();
        for isa in ISAS.iter().filter(|isa| isa.last_llvm.is_none()) {
            let code = code_object(isa.name).expect(isa.name).to_vec();
            let FileFlags::Elf { e_flags, .. } = object::File::parse(&*code).unwrap().flags()
            else {
                panic!("{} is no ELF file", isa.name);
            };
            assert!(marks.insert(format!("{e_flags:?}")), "{}", isa.name);
        }
    }
}
