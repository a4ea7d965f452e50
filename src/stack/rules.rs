//! How to step out of a function, distilled from its `.eh_frame` entry.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, LittleEndian, Operation, Register,
    RegisterRule, UnwindContext, UnwindSection, X86_64,
};

/// What the canonical frame address (the caller's stack pointer) is computed from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    /// `rsp + offset`.
    StackPointer,
    /// `rbp + offset`.
    FramePointer,
    /// The word at `rbp + offset`, with the caller's `rbp` at `rbp`. GCC does this in a function
    /// that both realigns its stack and varies its size.
    Realigned,
}

/// One step of a walk. The return address lies just below the canonical frame address.
#[derive(Clone, Copy)]
pub struct Rule {
    pub base: Base,
    pub offset: i32,
    /// Where the caller's `rbp` is, from the canonical frame address; `None` if it is unchanged.
    pub saved_frame_pointer: Option<i16>,
}

/// A module's unwind tables, which are looked up where they are loaded.
pub trait Tables {
    /// The address of `.eh_frame_hdr`.
    fn index_address(&self) -> Option<u64>;

    /// The bytes from `address` to the end of its segment.
    fn bytes_from(&self, address: u64) -> Option<&[u8]>;
}

/// The rule at an instruction; `None` where a walk must end.
pub fn rule_at(tables: &impl Tables, address: u64) -> Option<Rule> {
    let index_address = tables.index_address()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index_address);
    let index = EhFrameHdr::new(tables.bytes_from(index_address)?, LittleEndian);
    let index = index.parse(&bases, 8).ok()?;
    let section_address = index.eh_frame_ptr().direct().ok()?;
    let bases = bases.set_eh_frame(section_address);
    let section = EhFrame::new(tables.bytes_from(section_address)?, LittleEndian);
    let entry = index
        .table()?
        .fde_for_address(&section, &bases, address, EhFrame::cie_from_offset)
        .ok()?;
    let mut context = Box::new(UnwindContext::new());
    let row = entry
        .unwind_info_for_address(&section, &bases, &mut context, address)
        .ok()?;
    if row.register(X86_64::RA) != Some(RegisterRule::Offset(-8)) {
        return None;
    }

    let (base, offset) = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => (base_of(register)?, offset),
        CfaRule::Expression(expression) => {
            let expression = expression.get(&section).ok()?;
            let offset = realigned_offset(expression.operations(entry.cie().encoding()))?;
            (Base::Realigned, offset)
        }
    };
    let saved_frame_pointer = match row.register(X86_64::RBP) {
        None | Some(RegisterRule::SameValue) => None,
        Some(RegisterRule::Offset(offset)) => Some(offset.try_into().ok()?),
        Some(RegisterRule::Expression(_)) if base == Base::Realigned => None,
        Some(_) => return None,
    };
    Some(Rule {
        base,
        offset: offset.try_into().ok()?,
        saved_frame_pointer,
    })
}

fn base_of(register: Register) -> Option<Base> {
    match register {
        X86_64::RSP => Some(Base::StackPointer),
        X86_64::RBP => Some(Base::FramePointer),
        _ => None,
    }
}

/// The offset in `DW_OP_breg6 OFFSET; DW_OP_deref`.
fn realigned_offset(
    mut operations: gimli::OperationIter<EndianSlice<'_, LittleEndian>>,
) -> Option<i64> {
    let mut next = || operations.next().ok();
    match (next()?, next()?, next()?) {
        (
            Some(Operation::RegisterOffset {
                register: X86_64::RBP,
                offset,
                ..
            }),
            Some(Operation::Deref { .. }),
            None,
        ) => Some(offset),
        _ => None,
    }
}
