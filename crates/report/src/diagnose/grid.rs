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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::fixtures::wave;

    #[test]
    fn a_block_at_a_ragged_edge_fills_its_waves_by_its_real_size() {
        let packet = DispatchPacket {
            workgroup_size: [16, 16, 1],
            grid_size: [26, 16, 1],
            ..DispatchPacket::parse(&[2; 64]).unwrap()
        };
        let thread = |workgroup, number, lane| {
            Threads::of(
                &Wave {
                    workgroup,
                    wave_in_group: Some(number),
                    ..wave()
                },
                &packet,
            )?
            .in_lane(lane)
        };
        assert_eq!(blocks(&packet), [2, 1, 1]);
        assert_eq!(thread(Some([0, 0, 0]), 1, 3), Some([3, 4, 0]));
        assert_eq!(thread(Some([1, 0, 0]), 1, 3), Some([7, 6, 0]));
        assert_eq!(thread(Some([1, 0, 0]), 2, 32), None);
        // Without its block, the shape of the wave is not known.
        assert_eq!(thread(None, 1, 3), None);
    }
}
