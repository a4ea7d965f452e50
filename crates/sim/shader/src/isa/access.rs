//! Moves each lane's bytes to or from memory, and notes the lanes that fault.

use super::atomic::Update;
use crate::decode::PAGE_SIZE;
use crate::device::Access;
use crate::trap::Fault;
use crate::unit::{Unit, lanes_of};

/// Where each lane's access goes. A lane in none of the masks is out of range: its load gives zero
/// and its store is dropped.
#[repr(C, align(64))]
pub(super) struct Addresses {
    /// The address; or for an interleaved lane, that of its private byte 0.
    pub base: [u64; 64],
    /// For an interleaved lane, the private offset; for a partial one, how many bytes are in range.
    pub offset: [u32; 64],
    pub linear: u64,
    /// Lanes whose access runs over the end of a buffer, which is checked word by word.
    pub partial: u64,
    /// Lanes whose consecutive words lie `stride` bytes apart, as in scratch.
    pub interleaved: u64,
    pub stride: u64,
    pub lds: u64,
    pub violating: u64,
}

impl Addresses {
    const fn new() -> Self {
        Self {
            base: [0; 64],
            offset: [0; 64],
            linear: 0,
            partial: 0,
            interleaved: 0,
            stride: 0,
            lds: 0,
            violating: 0,
        }
    }

    /// Puts every lane out of range.
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.linear, self.partial, self.interleaved) = (0, 0, 0);
        (self.lds, self.violating) = (0, 0);
    }

    pub fn of_lane(&self, lane: usize) -> u64 {
        match self.interleaved >> lane & 1 {
            0 => self.base[lane],
            _ => self.of_byte(lane, 0),
        }
    }

    fn of_byte(&self, lane: usize, byte: usize) -> u64 {
        let offset = u64::from(self.offset[lane].wrapping_add(byte as u32));
        self.base[lane].wrapping_add(offset / 4 * self.stride + offset % 4)
    }
}

/// The bytes of up to 16 a lane, one lane after another.
pub(super) type Staging = [u8; 64 * 16];

/// Room for a vector memory instruction, which has one or two addresses a lane.
#[repr(C, align(64))]
pub(crate) struct Transfer {
    pub(super) staging: Staging,
    pub(super) addresses: [Addresses; 2],
}

impl Transfer {
    pub fn new() -> Self {
        Self {
            staging: [0; size_of::<Staging>()],
            addresses: [const { Addresses::new() }; 2],
        }
    }
}

/// The lanes of one access that failed, and why the first did.
#[derive(Default)]
pub(super) struct Failures {
    pub lanes: u64,
    /// Those of them that met no page fault.
    pub violations: u64,
    pub first: Option<Fault>,
}

impl Failures {
    fn add(&mut self, lanes: u64, fault: Fault) {
        if lanes != 0 {
            self.lanes |= lanes;
            if fault == Fault::Violation {
                self.violations |= lanes;
            }
            self.first.get_or_insert(fault);
        }
    }
}

/// GPU virtual addresses have 48 bits, sign-extended. Between the halves lie only the apertures.
fn is_canonical(address: u64) -> bool {
    matches!(address.cast_signed() >> 47, 0 | -1)
}

/// Reads or writes consecutive bytes of device memory.
#[inline]
pub(super) fn transfer(
    unit: &mut Unit,
    access: Access,
    mut address: u64,
    mut bytes: &mut [u8],
) -> Result<(), Fault> {
    while !bytes.is_empty() {
        if !is_canonical(address) {
            return Err(Fault::Violation);
        }
        let in_page = bytes.len().min((PAGE_SIZE - address % PAGE_SIZE) as usize);
        let (part, rest) = bytes.split_at_mut(in_page);
        let outcome = match access {
            Access::Write => unit.device.write(address, part),
            _ => unit.device.read(address, part),
        };
        outcome.map_err(|_| Fault::Page(address, access))?;
        (address, bytes) = (address.wrapping_add(in_page as u64), rest);
    }
    Ok(())
}

/// How many of the first addresses follow one another at `size` bytes.
#[inline(always)]
fn adjoining(addresses: &[u64], size: u64) -> usize {
    let gaps = || {
        addresses
            .iter()
            .zip(&addresses[1..])
            .map(|(low, high)| high.wrapping_sub(*low) ^ size)
    };
    1 + gaps().take_while(|&gap| gap == 0).count()
}

/// Transfers `size` bytes for each lane, in one piece where neighbours' addresses adjoin.
fn transfer_lanes(
    unit: &mut Unit,
    access: Access,
    (mut lanes, addresses): (u64, &[u64; 64]),
    (size, staging): (usize, &mut Staging),
    failures: &mut Failures,
) {
    while let Some(first) = lanes_of(lanes).next() {
        let last_active = first + (lanes >> first).trailing_ones() as usize;
        let end = first + adjoining(&addresses[first..last_active], size as u64);
        lanes &= u64::MAX.unbounded_shl(end as u32);
        if transfer(
            unit,
            access,
            addresses[first],
            &mut staging[first * size..end * size],
        )
        .is_ok()
        {
            continue;
        }
        for lane in first..end {
            if let Err(fault) = transfer(
                unit,
                access,
                addresses[lane],
                &mut staging[lane * size..][..size],
            ) {
                failures.add(1 << lane, fault);
            }
        }
    }
}

fn lds_bytes(lds: &mut [u8], address: u64, size: usize) -> Option<&mut [u8]> {
    lds.get_mut(address as usize..)?.get_mut(..size)
}

#[inline(always)]
fn transfer_lds<const SIZE: usize>(
    lds: &mut [u8],
    access: Access,
    addresses: &Addresses,
    staging: &mut Staging,
) {
    let slots = staging.as_chunks_mut::<SIZE>().0;
    for lane in lanes_of(addresses.lds) {
        let shared = lds.get_mut(addresses.base[lane] as usize..);
        match (shared.and_then(<[u8]>::first_chunk_mut), access) {
            (Some(shared), Access::Write) => *shared = slots[lane],
            (Some(shared), _) => slots[lane] = *shared,
            (None, _) => {}
        }
    }
}

/// Loads into `staging`, or stores from it, `size` bytes for each lane.
#[inline(always)]
pub(super) fn load_or_store(
    unit: &mut Unit,
    access: Access,
    addresses: &Addresses,
    size: usize,
    staging: &mut Staging,
) -> Failures {
    let mut failures = Failures::default();
    let linear = addresses.linear;
    if access == Access::Read {
        staging[..64 * size].fill(0);
    }
    failures.add(addresses.violating, Fault::Violation);
    if linear != 0 {
        transfer_lanes(
            unit,
            access,
            (linear, &addresses.base),
            (size, staging),
            &mut failures,
        );
    }
    for lane in lanes_of(addresses.partial) {
        let in_range = &mut staging[lane * size..][..addresses.offset[lane] as usize];
        if let Err(fault) = transfer(unit, access, addresses.base[lane], in_range) {
            failures.add(1 << lane, fault);
        }
    }
    match size {
        1 => transfer_lds::<1>(unit.lds, access, addresses, staging),
        2 => transfer_lds::<2>(unit.lds, access, addresses, staging),
        4 => transfer_lds::<4>(unit.lds, access, addresses, staging),
        8 => transfer_lds::<8>(unit.lds, access, addresses, staging),
        12 => transfer_lds::<12>(unit.lds, access, addresses, staging),
        _ => transfer_lds::<16>(unit.lds, access, addresses, staging),
    }
    if addresses.interleaved != 0 {
        transfer_interleaved(unit, access, addresses, (size, staging), &mut failures);
    }
    failures
}

/// Transfers a word at a time, or a byte at a time if some lane is misaligned.
fn transfer_interleaved(
    unit: &mut Unit,
    access: Access,
    addresses: &Addresses,
    (size, staging): (usize, &mut Staging),
    failures: &mut Failures,
) {
    let lanes = addresses.interleaved;
    let low_bits = lanes_of(lanes).fold(0, |bits, lane| bits | addresses.offset[lane]) as usize;
    let step = if low_bits.is_multiple_of(size.min(4)) {
        size.min(4)
    } else {
        1
    };
    for byte in (0..size).step_by(step) {
        let mut places = [0; 64];
        for lane in lanes_of(lanes) {
            places[lane] = addresses.of_byte(lane, byte);
        }
        if step == size {
            return transfer_lanes(unit, access, (lanes, &places), (size, staging), failures);
        }
        let mut piece = [0; size_of::<Staging>()];
        for lane in lanes_of(lanes) {
            piece[lane * step..][..step].copy_from_slice(&staging[lane * size + byte..][..step]);
        }
        transfer_lanes(unit, access, (lanes, &places), (step, &mut piece), failures);
        for lane in lanes_of(lanes) {
            staging[lane * size + byte..][..step].copy_from_slice(&piece[lane * step..][..step]);
        }
    }
}

/// Applies an atomic to one word of device memory, and returns its old value.
pub(super) fn update_word(
    unit: &mut Unit,
    address: u64,
    size: usize,
    update: &dyn Fn(u64) -> u64,
) -> Result<u64, Fault> {
    if !is_canonical(address) || !address.is_multiple_of(size as u64) {
        return Err(Fault::Violation);
    }
    let narrowed = |old| update(old) & u64::MAX >> (64 - 8 * size);
    let outcome = unit.device.atomic(address, size, &narrowed);
    outcome.map_err(|_| Fault::Page(address, Access::Write))
}

/// Applies an atomic lane by lane, and leaves the old values in `staging`.
pub(super) fn update_lanes(
    unit: &mut Unit,
    addresses: &Addresses,
    (update, size): (Update, usize),
    [data, expected]: &[[u64; 64]; 2],
    staging: &mut Staging,
) -> Failures {
    let mut failures = Failures::default();
    staging[..64 * size].fill(0);
    failures.add(addresses.violating, Fault::Violation);
    for lane in lanes_of(addresses.linear | addresses.interleaved | addresses.lds) {
        let update = |old| update(old, data[lane], expected[lane]);
        let mut old = [0; 8];
        if addresses.lds >> lane & 1 != 0 {
            if let Some(shared) = lds_bytes(unit.lds, addresses.base[lane], size) {
                old[..size].copy_from_slice(shared);
                shared.copy_from_slice(&update(u64::from_le_bytes(old)).to_le_bytes()[..size]);
            }
        } else {
            match update_word(unit, addresses.of_lane(lane), size, &update) {
                Ok(value) => old = value.to_le_bytes(),
                Err(fault) => failures.add(1 << lane, fault),
            }
        }
        staging[lane * size..][..size].copy_from_slice(&old[..size]);
    }
    failures
}
