//! What our trap handler writes. `trap_handlers/layout.inc` spells out the same layout.

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The version of this layout. A handler bundle of another version is refused.
pub const RECORD_VERSION: u32 = 1;

/// A wave's registers on entering the second-level handler.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    FromBytes,
    Immutable,
    IntoBytes,
    KnownLayout,
)]
#[repr(C)]
pub struct TrapRecord {
    /// ttmp0 and ttmp1: the pc (of the `s_trap` itself) in the low 48 bits, the trap id above.
    pub pc_and_trap_id: u64,
    /// ttmp6 to ttmp11, which hold the launch ids.
    pub launch_ttmps: [u32; 6],
    /// The exec mask. The high half means nothing in wave32.
    pub exec: u64,
    /// The GPU's real-time counter.
    pub time: u64,
    /// STATUS; on gfx12, STATE_PRIV.
    pub status: u32,
    /// TRAPSTS; on gfx12, EXCP_FLAG_PRIV.
    pub exceptions: u32,
    /// MODE; on gfx12, TRAP_CTRL.
    pub enables: u32,
    /// On gfx12, EXCP_FLAG_USER; otherwise 0.
    pub user_exceptions: u32,
    /// HW_ID, with XCC_ID on gfx94x; from gfx10, HW_ID1 and HW_ID2.
    pub hardware_id: [u32; 2],
    /// The queue's doorbell id, in the low 10 bits.
    pub doorbell: u32,
    /// The order of arrival, from 1. It is written last, so 0 marks an unfinished record.
    pub order: u32,
}

/// The contents of one ring since the last report.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrapRing {
    /// The first arrivals, in order.
    pub records: Vec<TrapRecord>,
    /// How many waves arrived, recorded or not.
    pub arrivals: u32,
}
