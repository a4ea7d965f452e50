//! From lanes to threads. A block's threads fill its waves x first, by the block's real size,
//! which is smaller at the edge of a grid that is no multiple of it.

use rocr_debug_snapshot::packet::DispatchPacket;

use crate::wave::Wave;

/// The number of blocks along each axis.
pub fn blocks(packet: &DispatchPacket) -> [u32; 3] {
    [0, 1, 2].map(|axis| {
        packet.grid_size[axis]
            .max(1)
            .div_ceil(packet.workgroup_size[axis].max(1))
    })
}

/// The coordinates of the `index`th cell of a box, x first.
pub fn unflatten(index: u64, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (u64::from(x), u64::from(y));
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}

/// Which threads one wave holds.
#[derive(Clone, Copy, Debug)]
pub struct Threads {
    size: [u32; 3],
    first: u64,
}

impl Threads {
    pub fn of(wave: &Wave, packet: &DispatchPacket) -> Option<Self> {
        let mut size = [0; 3];
        for (axis, size) in size.iter_mut().enumerate() {
            let (grid, full) = (
                packet.grid_size[axis].max(1),
                packet.workgroup_size[axis].max(1),
            );
            *size = match wave.workgroup {
                Some(block) => grid.checked_sub(block[axis].checked_mul(full)?)?.min(full),
                None if grid <= full || grid % full == 0 => grid.min(full),
                None => return None,
            };
        }
        let alone = (Self { size, first: 0 }.count() <= wave.lanes.into()).then_some(0);
        let threads = Self {
            size,
            first: u64::from(wave.wave_in_group.or(alone)?) * u64::from(wave.lanes),
        };
        (threads.first < threads.count()).then_some(threads)
    }

    fn count(self) -> u64 {
        self.size.iter().copied().map(u64::from).product()
    }

    /// The thread in a lane, if there is one.
    pub fn in_lane(self, lane: usize) -> Option<[u32; 3]> {
        let index = self.first + lane as u64;
        (index < self.count()).then(|| unflatten(index, self.size))
    }
}
