//! Walks the control stack of one XCC's context save area, to find each wave's registers.
//!
//! The header is KFD's `kfd_context_save_area_header`; the rest follows ROCdbgapi
//! `architecture.cpp: control_stack_iterate`.

use rocr_debug_snapshot::bytes::{Field, bit, part, words};
use rocr_debug_snapshot::isa::{Isa, VectorFile};
use rocr_debug_snapshot::kfd::WaveStateHeader;
use zerocopy::FromBytes;

use super::Registers;

const EVENT_BIT: u32 = 30;
const STATE_BIT: u32 = 31;
/// The stack starts with the header of the packet that would restore it.
const PREAMBLE_WORDS: usize = 2;
const REGISTER_BLOCK_BYTES: usize = 64;

/// What is wrong with a save area.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Corruption {
    #[error("its header points outside it")]
    Header,
    #[error("its control stack describes a wave of impossible size")]
    Shape,
    #[error("its control stack lists more waves than it holds")]
    Short,
    #[error("its control stack leaves {0} bytes of wave data unexplained")]
    Leftover(usize),
}

/// A wave as the hardware saved it.
pub(crate) struct SavedWave<'s> {
    pub registers: Registers<'s>,
    pub first_of_workgroup: bool,
    /// The shader engine and the slot in it, if the wave has scratch.
    pub scratch_slot: Option<(u32, u32)>,
}

/// The sizes that a state word gives to the waves after it.
struct Shape {
    lanes: u32,
    vgpr_bytes: usize,
    agpr_bytes: usize,
    shared_vgpr_bytes: usize,
    sgpr_bytes: usize,
    lds_bytes: usize,
}

impl Shape {
    fn new(isa: &Isa, state: u32) -> Option<Self> {
        let layout = isa.save_area;
        let rdna = isa.has_wave32;
        let lanes = if rdna && bit(state, 24) { 32 } else { 64 };
        let blocks = Field(5, 0).of(state) + 1;
        let (vgprs, agprs, shared_vgprs) = match layout.vector_file {
            VectorFile::Plain => (blocks * 4, 0, 0),
            VectorFile::Paired => (blocks * 4, blocks * 4, 0),
            VectorFile::Unified => {
                let vgprs = (Field(29, 24).of(state) + 1) * 4;
                (vgprs, (blocks * 8).checked_sub(vgprs)?, 0)
            }
            VectorFile::Rdna => (blocks * 256 / lanes, 0, Field(29, 26).of(state) * 8),
        };
        let sgprs = if rdna {
            128
        } else {
            Field(8, 6).of(state) * 16
        };
        let lds_bytes = match layout.lds_full_bit {
            Some(full) if bit(state, full) => 128 << 10,
            _ => layout.lds_blocks.of(state) * layout.lds_block_bytes,
        };
        Some(Self {
            lanes,
            vgpr_bytes: (vgprs * lanes * 4) as usize,
            agpr_bytes: (agprs * lanes * 4) as usize,
            shared_vgpr_bytes: shared_vgprs as usize * 32 * 4,
            sgpr_bytes: sgprs as usize * 4,
            lds_bytes: lds_bytes as usize,
        })
    }
}

/// Appends the area's waves. On an error, those before it have been appended.
pub(crate) fn decode<'s>(
    isa: &'static Isa,
    area: &'s [u8],
    waves: &mut Vec<SavedWave<'s>>,
) -> Result<(), Corruption> {
    let (stack, mut data) = split(area).ok_or(Corruption::Header)?;
    let layout = isa.save_area;
    let mut stack = words(stack).skip(PREAMBLE_WORDS);
    let mut shape = None;
    let mut lds: &[u8] = &[];
    while let Some(word) = stack.next() {
        if bit(word, EVENT_BIT) {
            continue;
        }
        if bit(word, STATE_BIT) {
            shape = Shape::new(isa, word);
            stack.by_ref().take(layout.state_words - 1).for_each(drop);
            continue;
        }
        let shape = shape.as_ref().ok_or(Corruption::Shape)?;
        // Waves lie downwards from the upper end of the data.
        let mut take = |size: usize| {
            let start = data.len().checked_sub(size).ok_or(Corruption::Short)?;
            let (below, taken) = data.split_at(start);
            data = below;
            Ok(taken)
        };
        take(layout.padding)?;
        let first_of_workgroup = bit(word, layout.first_wave_bit);
        if first_of_workgroup {
            lds = take(shape.lds_bytes)?;
        }
        let ttmps = take(REGISTER_BLOCK_BYTES)?;
        let hardware = take(REGISTER_BLOCK_BYTES)?;
        let sgprs = take(shape.sgpr_bytes)?;
        take(shape.shared_vgpr_bytes)?;
        let agprs = take(shape.agpr_bytes)?;
        let vgprs = take(shape.vgpr_bytes)?;
        let lanes = shape.lanes;
        waves.push(SavedWave {
            registers: Registers {
                isa,
                lanes,
                vgprs,
                agprs,
                sgprs,
                hardware,
                ttmps,
                lds,
            },
            first_of_workgroup,
            scratch_slot: bit(word, layout.scratch_enabled_bit)
                .then(|| (layout.shader_engine.of(word), layout.scratch_slot.of(word))),
        });
    }
    if data.is_empty() {
        Ok(())
    } else {
        Err(Corruption::Leftover(data.len()))
    }
}

/// The control stack and the wave data. The header gives the upper end of the latter.
fn split(area: &[u8]) -> Option<(&[u8], &[u8])> {
    let (header, _) = WaveStateHeader::read_from_prefix(area).ok()?;
    let (stack_size, data_size) = (header.control_stack_size, header.wave_state_size);
    if stack_size == 0 && data_size == 0 {
        return Some((&[], &[]));
    }
    let stack = part(area, header.control_stack_offset.into(), stack_size.into())?;
    let data_offset = header.wave_state_offset.checked_sub(data_size)?;
    Some((stack, part(area, data_offset.into(), data_size.into())?))
}
