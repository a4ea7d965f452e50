//! Moves each lane's bytes to or from memory, and notes the lanes that fault.

use super::atomic::Update;
use crate::decode::PAGE_SIZE;
use crate::device::Access;
use crate::trap::Fault;
use crate::unit::{Unit, lanes_of};

/// Where each lane's access goes. A lane in none of the masks is out of range: its load gives zero
/// and its store is dropped.
pub(super) struct Addresses {
    /// The address; or for an interleaved lane, that of its private byte 0.
    pub base: [u64; 64],
    /// For an interleaved lane, the private offset.
    pub offset: [u32; 64],
    pub linear: u64,
    /// Lanes whose consecutive words lie `stride` bytes apart, as in scratch.
    pub interleaved: u64,
    pub stride: u64,
    pub lds: u64,
    pub violating: u64,
}

impl Addresses {
    pub fn new() -> Self {
        Self {
            base: [0; 64],
            offset: [0; 64],
            linear: 0,
            interleaved: 0,
            stride: 0,
            lds: 0,
            violating: 0,
        }
    }

    fn of_byte(&self, lane: usize, byte: usize) -> u64 {
        let offset = u64::from(self.offset[lane].wrapping_add(byte as u32));
        self.base[lane].wrapping_add(offset / 4 * self.stride + offset % 4)
    }
}

/// The bytes of up to 16 a lane, one lane after another.
pub(super) type Staging = [u8; 64 * 16];

/// The lanes of one access that failed, and why the first did.
#[derive(Default)]
pub(super) struct Failures {
    pub lanes: u64,
    pub first: Option<Fault>,
}

impl Failures {
    fn add(&mut self, lanes: u64, fault: Fault) {
        if lanes != 0 {
            self.lanes |= lanes;
            self.first.get_or_insert(fault);
        }
    }
}

/// GPU virtual addresses have 48 bits, sign-extended. Between the halves lie only the apertures.
fn is_canonical(address: u64) -> bool {
    matches!(address.cast_signed() >> 47, 0 | -1)
}

/// Reads or writes consecutive bytes of device memory.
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
fn adjoining(addresses: &[u64], size: u64) -> usize {
    let gaps = || {
        addresses
            .iter()
            .zip(&addresses[1..])
            .map(|(low, high)| high.wrapping_sub(*low) ^ size)
    };
    // All of them is the usual answer, and a test with no early exit is vectorised.
    if gaps().next() == Some(0) && gaps().fold(0, |any, gap| any | gap) == 0 {
        return addresses.len();
    }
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

/// Loads into `staging`, or stores from it, `size` bytes for each lane.
pub(super) fn load_or_store(
    unit: &mut Unit,
    access: Access,
    addresses: &Addresses,
    size: usize,
    staging: &mut Staging,
) -> Failures {
    let mut failures = Failures::default();
    failures.add(addresses.violating, Fault::Violation);
    transfer_lanes(
        unit,
        access,
        (addresses.linear, &addresses.base),
        (size, staging),
        &mut failures,
    );
    for lane in lanes_of(addresses.lds) {
        let own = &mut staging[lane * size..][..size];
        match (lds_bytes(unit.lds, addresses.base[lane], size), access) {
            (Some(shared), Access::Write) => shared.copy_from_slice(own),
            (Some(shared), _) => own.copy_from_slice(shared),
            (None, _) => {}
        }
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
            match update_word(unit, addresses.of_byte(lane, 0), size, &update) {
                Ok(value) => old = value.to_le_bytes(),
                Err(fault) => failures.add(1 << lane, fault),
            }
        }
        staging[lane * size..][..size].copy_from_slice(&old[..size]);
    }
    failures
}
