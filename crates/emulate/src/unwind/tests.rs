//! A kernel calls a function, which keeps its return address in a VGPR and calls a leaf.

use super::{StoppedWave, callers};
use crate::memory::{Memory, Space};
use crate::program::Program;
use crate::program::tests::program;

fn nested_calls() -> Program<'static> {
    program(&[
        (0x100, &["s_swappc_b64 s[30:31], s[4:5]", "s_endpgm"]),
        (
            0x200,
            &[
                "v_writelane_b32 v40, s30, 0",
                "v_writelane_b32 v40, s31, 1",
                "s_addk_i32 s32, 0x400",
                "s_swappc_b64 s[30:31], s[4:5]",
                "s_setpc_b64 s[30:31]",
            ],
        ),
        (0x300, &["s_trap 2", "s_setpc_b64 s[30:31]"]),
    ])
}

struct InLeaf {
    /// What lane 0 of v40 holds.
    spilled: u32,
}

impl Memory for InLeaf {
    fn is_constant(&self, _: u64) -> bool {
        false
    }

    fn read(&self, _: Space, _: u32, _: usize) -> Option<u64> {
        None
    }
}

impl StoppedWave for InLeaf {
    fn sgpr(&self, number: u32) -> Option<u32> {
        Some(match number {
            30 => 0x210,
            32 => 0x400,
            _ => 0,
        })
    }

    fn vgpr(&self, number: u32, lane: u32) -> Option<u32> {
        Some(if (number, lane) == (40, 0) {
            self.spilled
        } else {
            0
        })
    }

    fn stack_scale(&self) -> u32 {
        64
    }

    fn is_in_kernel(&self, pc: u64) -> bool {
        pc < 0x200
    }
}

#[test]
fn a_return_address_is_followed_into_the_lane_that_keeps_it() {
    assert_eq!(
        callers(&nested_calls(), &InLeaf { spilled: 0x104 }, 0x300),
        [0x210, 0x104]
    );
}

#[test]
fn an_address_that_follows_no_call_ends_the_stack() {
    assert_eq!(
        callers(&nested_calls(), &InLeaf { spilled: 0x208 }, 0x300),
        [0x210]
    );
}
