//! The columns of the table of processors.

use crate::bytes::Field;

/// Where the hardware names a wave's block and packet (ROCdbgapi `architecture.cpp: group_ids,
/// position_in_group, dispatch_packet_address`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchIdLayout {
    /// The block in ttmp8 to ttmp10, and the packet in ttmp6.
    PacketInTtmp6,
    /// The block in ttmp8 to ttmp10, and the packet in ttmp11.
    PacketInTtmp11,
    /// The block in ttmp9 and ttmp7, which the kernel itself reads; the packet in ttmp8.
    Architected,
}

/// How a control stack's state word counts vector registers.
#[derive(Clone, Copy, Debug)]
pub enum VectorFile {
    /// VGPRs alone.
    Plain,
    /// As many AGPRs as VGPRs.
    Paired,
    /// One file, split between VGPRs and AGPRs.
    Unified,
    /// Two wave sizes, and VGPRs shared by the halves of a wave64.
    Rdna,
}

/// The format of a context save area. Its control stack has a word for each wave, and state words
/// that give the sizes of the waves after them.
#[derive(Clone, Copy, Debug)]
pub struct SaveAreaLayout {
    /// How the state word counts vector registers.
    pub vector_file: VectorFile,
    /// In the state word: the size of LDS.
    pub lds_blocks: Field,
    /// The unit of that size.
    pub lds_block_bytes: u32,
    /// The state word's bit that stands for all 128 KiB of LDS, which `lds_blocks` cannot hold.
    pub lds_full_bit: Option<u32>,
    /// How many words the state takes.
    pub state_words: usize,
    /// Bytes left unused above each wave.
    pub padding: usize,
    /// In a wave's word: its scratch slot in its shader engine.
    pub scratch_slot: Field,
    /// In a wave's word: whether it has scratch.
    pub scratch_enabled_bit: u32,
    /// In a wave's word: whether it is the first of its block.
    pub first_wave_bit: u32,
    /// In a wave's word: its shader engine.
    pub shader_engine: Field,
    /// In `compute_tmpring_size`: the size of each wave's scratch.
    pub scratch_blocks: Field,
    /// The unit of that size.
    pub scratch_block_bytes: u64,
    /// How many SGPRs a program can name.
    pub sgprs: u32,
    /// How many more slots hold vcc and its like.
    pub sgpr_aliases: u32,
}

/// Dwords of a wave's saved hardware registers (ROCdbgapi `architecture.cpp: register_address`).
#[derive(Clone, Copy, Debug)]
pub struct HardwareRegisters {
    /// STATUS.
    pub status: usize,
    /// MODE.
    pub mode: usize,
    /// FLAT_SCRATCH, unless it lies among the SGPRs.
    pub flat_scratch: Option<usize>,
    /// The register that enables exceptions: MODE, or TRAP_CTRL.
    pub exception_enables: usize,
    /// EXCP_FLAG_USER, if ALU flags are kept apart from the other exceptions.
    pub alu_flags: Option<usize>,
    /// SCC, in the register that holds HALT.
    pub scc_bit: u32,
    /// Whether a wave can release its VGPRs before it ends.
    pub releases_vgprs: bool,
    /// What a debugger lists beyond those that every family has: name, dword, and size in dwords.
    pub listed: &'static [(&'static str, usize, usize)],
}

/// Where the state of exceptions is kept.
#[derive(Clone, Copy, Debug)]
pub struct ExceptionBits {
    /// HALT, in STATUS or STATE_PRIV.
    pub halt_bit: u32,
    /// This and the next three: in TRAPSTS or EXCP_FLAG_PRIV.
    pub memory_violation_bit: u32,
    /// A page fault.
    pub xnack_error_bit: u32,
    /// An undefined opcode.
    pub illegal_instruction_bit: u32,
    /// The address watches.
    pub watch_mask: u32,
    /// This and the next: in MODE or TRAP_CTRL.
    pub watch_enable_bit: u32,
    /// The ALU exceptions that trap.
    pub alu_enables: Field,
    /// In the high half of the pc, as the first-level handler passes it.
    pub trap_id: Field,
}

/// How traps are raised, and what the runtime's handler does with a wave.
#[derive(Clone, Copy, Debug)]
pub struct TrapAbi {
    /// The encoding of `s_trap 0`.
    pub s_trap: u32,
    /// The encoding of `s_rfe_b64 ttmp[0:1]`, with which every handler ends.
    pub return_instruction: u32,
    /// The encoding of `s_sethalt 5`, where clang follows `s_trap 2` with a loop on it.
    pub abort_halt: Option<u32>,
    /// Where the handler keeps the low half of a stopped wave's pc, if it moves the pc into itself.
    pub parked_pc_ttmp: Option<u32>,
    /// In STATUS: SKIP_EXPORT, if the handler marks the waves that it stops with it.
    pub stop_mark_bit: Option<u32>,
    /// Whether a trap record's second hardware id is XCC_ID.
    pub records_xcc: bool,
    /// Whether the runtime's old exception path reports a trap. Otherwise the program hangs.
    pub heard_on_old_path: bool,
    /// Whether the runtime has a trap handler for that path at all.
    pub has_old_handler: bool,
    /// Whether waves enter no handler unless a debug session is open.
    pub off_without_session: bool,
}

/// What the driver does differently for a processor.
#[derive(Clone, Copy, Debug)]
pub struct DriverTraits {
    /// Whether the control stack lies in kernel memory, so that only the driver can give it (KFD
    /// `kfd_mqd_manager_v9.c: get_wave_state`).
    pub control_stack_in_kernel: bool,
    /// Whether a debug session halves the GPU, and one that fails to open resets every queue's CU
    /// mask (KFD `kfd_debug.h: kfd_dbg_has_cwsr_workaround`).
    pub session_disturbs: bool,
    /// Whether waves may lack launch ids unless the runtime asks for them (KFD
    /// `kfd_dbg_has_ttmps_always_setup`).
    pub launch_ids_on_request: bool,
    /// Whether newer MES firmware gives them unasked.
    pub launch_ids_with_newer_firmware: bool,
}
