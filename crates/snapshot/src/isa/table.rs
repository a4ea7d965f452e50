//! The processors, each derived from an earlier one.
//!
//! The bit positions are those of ROCdbgapi `architecture.cpp` and of the driver's
//! `cwsr_trap_handler_gfx*.asm`.

use super::facts::{
    DriverTraits, ExceptionBits, HardwareRegisters, LaunchIdLayout, SaveAreaLayout, TrapAbi,
    VectorFile,
};
use super::{Family, Isa};
use crate::bytes::Field;

/// Every processor that we know.
pub static ISAS: &[Isa] = &[
    GFX900,
    like(GFX900, "gfx902", 14),
    like(GFX900, "gfx904", 14),
    like(GFX900, "gfx906", 14),
    GFX908,
    like(GFX900, "gfx909", 14),
    GFX90A,
    like(GFX900, "gfx90c", 14),
    GFX940,
    like(GFX940, "gfx941", 17),
    GFX942,
    GFX950,
    GFX1010,
    like(GFX1010, "gfx1011", 14),
    like(GFX1010, "gfx1012", 14),
    like(GFX1010, "gfx1013", 14),
    GFX1030,
    like(GFX1030, "gfx1031", 14),
    like(GFX1030, "gfx1032", 14),
    like(GFX1030, "gfx1033", 14),
    like(GFX1030, "gfx1034", 14),
    like(GFX1030, "gfx1035", 14),
    like(GFX1030, "gfx1036", 15),
    GFX1100,
    like(GFX1100, "gfx1101", 15),
    like(GFX1100, "gfx1102", 15),
    like(GFX1100, "gfx1103", 15),
    GFX1150,
    like(GFX1150, "gfx1151", 17),
    like(GFX1150, "gfx1152", 19),
    like(GFX1150, "gfx1153", 20),
    GFX1200,
    like(GFX1200, "gfx1201", 19),
];

const fn like(model: Isa, name: &'static str, first_llvm: u32) -> Isa {
    Isa {
        name,
        first_llvm,
        ..model
    }
}

const GFX900: Isa = Isa {
    name: "gfx900",
    family: Family::Gfx9,
    first_llvm: 14,
    last_llvm: None,
    has_wave32: false,
    has_architected_scratch: false,
    has_long_literals: false,
    packs_thread_ids: false,
    launch_ids: LaunchIdLayout::PacketInTtmp6,
    save_area: SaveAreaLayout {
        vector_file: VectorFile::Plain,
        lds_blocks: Field(17, 9),
        lds_block_bytes: 512,
        lds_full_bit: None,
        state_words: 1,
        padding: 64,
        scratch_slot: Field(8, 0),
        scratch_enabled_bit: 15,
        first_wave_bit: 17,
        shader_engine: Field(12, 11),
        scratch_blocks: Field(24, 12),
        scratch_block_bytes: 1024,
        sgprs: 102,
        sgpr_aliases: 6,
    },
    registers: HardwareRegisters {
        status: 5,
        mode: 9,
        flat_scratch: None,
        exception_enables: 9,
        alu_flags: None,
        scc_bit: 0,
        releases_vgprs: false,
        listed: &[("trapsts", 6, 1), ("xnack_mask", 7, 2)],
    },
    exceptions: ExceptionBits {
        halt_bit: 13,
        memory_violation_bit: 8,
        xnack_error_bit: 28,
        illegal_instruction_bit: 11,
        watch_mask: 0x7080,
        watch_enable_bit: 19,
        alu_enables: Field(18, 12),
        trap_id: Field(23, 16),
    },
    traps: TrapAbi {
        s_trap: 0xbf92_0000,
        return_instruction: 0xbe80_1f6c,
        abort_halt: None,
        parked_pc_ttmp: Some(7),
        stop_mark_bit: Some(18),
        records_xcc: false,
        heard_on_old_path: true,
        has_old_handler: true,
        off_without_session: false,
    },
    driver: DriverTraits {
        control_stack_in_kernel: true,
        session_disturbs: false,
        launch_ids_on_request: false,
        launch_ids_with_newer_firmware: false,
    },
};

const GFX908: Isa = Isa {
    name: "gfx908",
    save_area: SaveAreaLayout {
        vector_file: VectorFile::Paired,
        shader_engine: Field(13, 11),
        ..GFX900.save_area
    },
    ..GFX900
};

const GFX90A: Isa = Isa {
    name: "gfx90a",
    packs_thread_ids: true,
    save_area: SaveAreaLayout {
        vector_file: VectorFile::Unified,
        lds_blocks: Field(16, 9),
        shader_engine: Field(11, 9),
        ..GFX900.save_area
    },
    driver: DriverTraits {
        launch_ids_on_request: true,
        ..GFX900.driver
    },
    ..GFX900
};

const GFX942: Isa = Isa {
    name: "gfx942",
    family: Family::Gfx94,
    first_llvm: 17,
    has_architected_scratch: true,
    launch_ids: LaunchIdLayout::PacketInTtmp11,
    save_area: SaveAreaLayout {
        shader_engine: Field(10, 9),
        ..GFX90A.save_area
    },
    traps: TrapAbi {
        parked_pc_ttmp: None,
        records_xcc: true,
        heard_on_old_path: false,
        has_old_handler: false,
        ..GFX90A.traps
    },
    driver: GFX900.driver,
    ..GFX90A
};

const GFX940: Isa = Isa {
    last_llvm: Some(20),
    ..like(GFX942, "gfx940", 15)
};

const GFX950: Isa = Isa {
    save_area: SaveAreaLayout {
        lds_block_bytes: 1280,
        ..GFX942.save_area
    },
    ..like(GFX942, "gfx950", 20)
};

const GFX1010: Isa = Isa {
    name: "gfx1010",
    family: Family::Gfx101,
    has_wave32: true,
    has_long_literals: true,
    save_area: SaveAreaLayout {
        vector_file: VectorFile::Rdna,
        lds_blocks: Field(17, 10),
        state_words: 2,
        padding: 0,
        scratch_slot: Field(9, 0),
        scratch_enabled_bit: 11,
        first_wave_bit: 12,
        shader_engine: Field(25, 24),
        sgprs: 106,
        sgpr_aliases: 2,
        ..GFX900.save_area
    },
    registers: HardwareRegisters {
        mode: 8,
        flat_scratch: Some(9),
        exception_enables: 8,
        listed: &[("trapsts", 6, 1), ("xnack_mask", 7, 1)],
        ..GFX900.registers
    },
    traps: TrapAbi {
        return_instruction: 0xbe80_226c,
        ..GFX900.traps
    },
    driver: DriverTraits {
        control_stack_in_kernel: false,
        ..GFX900.driver
    },
    ..GFX900
};

const GFX1030: Isa = Isa {
    name: "gfx1030",
    family: Family::Gfx103,
    registers: HardwareRegisters {
        listed: &[("trapsts", 6, 1)],
        ..GFX1010.registers
    },
    traps: TrapAbi {
        parked_pc_ttmp: None,
        heard_on_old_path: false,
        ..GFX1010.traps
    },
    ..GFX1010
};

const GFX1150: Isa = Isa {
    name: "gfx1150",
    family: Family::Gfx11,
    first_llvm: 17,
    has_architected_scratch: true,
    packs_thread_ids: true,
    save_area: SaveAreaLayout {
        shader_engine: Field(26, 24),
        scratch_blocks: Field(26, 12),
        scratch_block_bytes: 256,
        ..GFX1030.save_area
    },
    registers: HardwareRegisters {
        releases_vgprs: true,
        ..GFX1030.registers
    },
    traps: TrapAbi {
        s_trap: 0xbf90_0000,
        return_instruction: 0xbe80_4a6c,
        abort_halt: Some(0xbf82_0005),
        parked_pc_ttmp: Some(7),
        has_old_handler: false,
        ..GFX1030.traps
    },
    driver: DriverTraits {
        launch_ids_on_request: true,
        launch_ids_with_newer_firmware: true,
        ..GFX1030.driver
    },
    ..GFX1030
};

const GFX1100: Isa = Isa {
    traps: TrapAbi {
        off_without_session: true,
        ..GFX1150.traps
    },
    driver: DriverTraits {
        session_disturbs: true,
        ..GFX1150.driver
    },
    ..like(GFX1150, "gfx1100", 15)
};

const GFX1200: Isa = Isa {
    name: "gfx1200",
    family: Family::Gfx12,
    first_llvm: 19,
    launch_ids: LaunchIdLayout::Architected,
    save_area: SaveAreaLayout {
        lds_full_bit: Some(6),
        scratch_blocks: Field(29, 12),
        ..GFX1150.save_area
    },
    registers: HardwareRegisters {
        status: 13,
        exception_enables: 12,
        alu_flags: Some(11),
        scc_bit: 9,
        listed: &[
            ("state_priv", 5, 1),
            ("excp_flag_priv", 6, 1),
            ("excp_flag_user", 11, 1),
            ("trap_ctrl", 12, 1),
        ],
        ..GFX1150.registers
    },
    exceptions: ExceptionBits {
        halt_bit: 14,
        memory_violation_bit: 4,
        xnack_error_bit: 12,
        illegal_instruction_bit: 6,
        watch_mask: 0xf,
        watch_enable_bit: 7,
        alu_enables: Field(6, 0),
        trap_id: Field(31, 28),
    },
    traps: TrapAbi {
        abort_halt: None,
        parked_pc_ttmp: Some(10),
        stop_mark_bit: None,
        ..GFX1150.traps
    },
    driver: GFX1030.driver,
    ..GFX1150
};
