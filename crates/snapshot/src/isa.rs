//! Every fact about a GPU family. Other code reads a field, and never tests a family or a name.

mod facts;
mod table;

pub use facts::{
    DriverTraits, ExceptionBits, HardwareRegisters, LaunchIdLayout, SaveAreaLayout, TrapAbi,
    VectorFile,
};
pub use table::ISAS;

/// Processors that share a trap ABI and an instruction encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    /// gfx900 to gfx90c.
    Gfx9,
    /// gfx940 to gfx950.
    Gfx94,
    /// gfx1010 to gfx1013.
    Gfx101,
    /// gfx1030 to gfx1036.
    Gfx103,
    /// gfx1100 to gfx1153.
    Gfx11,
    /// gfx1200 and gfx1201.
    Gfx12,
}

/// One processor.
#[derive(Debug)]
pub struct Isa {
    /// Its name, such as `gfx90a`.
    pub name: &'static str,
    /// Its family.
    pub family: Family,
    /// The first major version of LLVM that disassembles it.
    pub first_llvm: u32,
    /// The last, if LLVM has dropped it.
    pub last_llvm: Option<u32>,
    /// Whether a kernel chooses between 32 and 64 lanes, as on RDNA.
    pub has_wave32: bool,
    /// Whether the hardware, and not the kernel's prologue, sets up the scratch base.
    pub has_architected_scratch: bool,
    /// Whether an instruction of two words can be followed by a literal.
    pub has_long_literals: bool,
    /// Whether a wave starts with all three thread ids in v0, ten bits each.
    pub packs_thread_ids: bool,
    /// Where a wave's block and packet are named.
    pub launch_ids: LaunchIdLayout,
    /// The format of its context save area.
    pub save_area: SaveAreaLayout,
    /// The saved block of hardware registers.
    pub registers: HardwareRegisters,
    /// The bits that tell of exceptions.
    pub exceptions: ExceptionBits,
    /// How traps are raised and handled.
    pub traps: TrapAbi,
    /// What the driver does differently for it.
    pub driver: DriverTraits,
}

impl Isa {
    /// Looks up a processor. Features, as in `gfx90a:xnack-`, are ignored.
    pub fn named(name: &str) -> Option<&'static Self> {
        let processor = name.split(':').next()?;
        ISAS.iter().find(|isa| isa.name == processor)
    }

    /// The newest member of its family that an older LLVM knows. That one encodes all that it has
    /// in the same way.
    pub fn older_relative(&self) -> Option<&'static Self> {
        ISAS.iter()
            .rfind(|other| other.family == self.family && other.first_llvm < self.first_llvm)
    }

    /// Whether a major version of LLVM disassembles it.
    pub fn is_known_to_llvm(&self, version: u32) -> bool {
        (self.first_llvm..=self.last_llvm.unwrap_or(u32::MAX)).contains(&version)
    }

    /// Whether it has accumulation registers.
    pub const fn has_agprs(&self) -> bool {
        matches!(
            self.save_area.vector_file,
            VectorFile::Paired | VectorFile::Unified
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn those_with(fact: impl Fn(&Isa) -> bool) -> Vec<&'static str> {
        let chosen = ISAS.iter().filter(|isa| fact(isa));
        chosen.map(|isa| isa.name).collect()
    }

    #[test]
    fn a_name_finds_its_own_row_whatever_features_follow() {
        for isa in ISAS {
            let found = Isa::named(&format!("{}:xnack-", isa.name));
            assert!(std::ptr::eq(found.unwrap(), isa), "{}", isa.name);
        }
        assert!(Isa::named("gfx90").is_none());
    }

    #[test]
    fn a_row_does_not_inherit_the_quirks_of_the_one_it_derives_from() {
        let navi3 = ["gfx1100", "gfx1101", "gfx1102", "gfx1103"];
        assert_eq!(those_with(|isa| isa.driver.session_disturbs), navi3);
        assert_eq!(those_with(|isa| isa.traps.off_without_session), navi3);
        assert_eq!(
            those_with(|isa| isa.driver.launch_ids_on_request && !isa.has_wave32),
            ["gfx90a"]
        );
        assert_eq!(
            those_with(|isa| isa.driver.launch_ids_on_request && isa.has_wave32),
            those_with(|isa| isa.family == Family::Gfx11)
        );
        assert_eq!(
            those_with(|isa| !isa.is_known_to_llvm(21)),
            ["gfx940", "gfx941"]
        );
        assert_eq!(
            those_with(Isa::has_agprs),
            ["gfx908", "gfx90a", "gfx940", "gfx941", "gfx942", "gfx950"]
        );
    }
}
