//! A handler that would misbehave on hardware is refused, and its corrected twin is not.

use rocr_sim_shader::{Error, HardwareRegister, Stop};

use crate::machine::shader;
use crate::{UNMAPPED, launch, load};

const TRAP: &str = "s_trap 2";
const PAGE_FAULT: &str = "global_store_dword v0, v1, s[0:1]";
const WAIT: &str = "s_waitcnt lgkmcnt(0)";
const VECTOR_STORE: &str = "global_store_dword v0, v1, ttmp[14:15]";
const SCALAR_STORE: &str = "s_store_dword ttmp0, ttmp[14:15], 0";

/// Why `handler` is refused when `cause` leads to it, if it is.
fn refusal(isa: &str, cause: &str, handler: &str) -> Option<&'static str> {
    let handler = format!("{handler}\n s_sethalt 1\n s_rfe_b64 ttmp[0:1]");
    let mut machine = load(isa, &format!("{cause}\n s_endpgm"), &handler);
    let mut wave = launch(isa, 0, UNMAPPED);
    wave.set_register(HardwareRegister::Mode, 0x7f << 12);
    match machine.run(&mut shader(isa, &[("store-in-flight", "late")]), &mut wave) {
        Ok(Stop::Halted) => None,
        Err(Error::Refused {
            place: "trap handler",
            reason,
            ..
        }) => Some(reason),
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn assert_refused(refusal: Option<&str>, words: &str) {
    assert!(
        refusal.is_some_and(|reason| reason.contains(words)),
        "{refusal:?}"
    );
}

#[test]
fn a_vector_store_after_a_page_fault() {
    for isa in ["gfx900", "gfx942", "gfx1010"] {
        assert_refused(refusal(isa, PAGE_FAULT, VECTOR_STORE), "vector stores fail");
        assert_eq!(refusal(isa, TRAP, VECTOR_STORE), None);
    }
    assert_eq!(refusal("gfx1030", PAGE_FAULT, VECTOR_STORE), None);
}

#[test]
fn a_vgpr_after_its_release() {
    let released = format!("{PAGE_FAULT}\n s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)");
    for isa in ["gfx1150", "gfx1201"] {
        assert_refused(
            refusal(isa, &released, "v_readlane_b32 ttmp2, v0, 0"),
            "released",
        );
        assert_eq!(
            refusal(isa, PAGE_FAULT, "v_readlane_b32 ttmp2, v0, 0"),
            None
        );
    }
}

#[test]
fn a_vgpr_that_the_kernel_was_not_given() {
    assert_refused(refusal("gfx900", TRAP, "v_mov_b32 v8, 0"), "not allocated");
    assert_eq!(refusal("gfx900", TRAP, "v_mov_b32 v7, 0"), None);
}

#[test]
fn concurrent_scalar_stores() {
    let stores = |between| format!("{SCALAR_STORE} glc\n {between}\n {SCALAR_STORE} glc");
    assert_refused(refusal("gfx90a", TRAP, &stores("")), "concurrent");
    assert_eq!(refusal("gfx90a", TRAP, &stores(WAIT)), None);
}

#[test]
fn a_scalar_store_left_in_the_cache() {
    assert_refused(refusal("gfx900", TRAP, SCALAR_STORE), "s_dcache_wb");
    assert_eq!(
        refusal("gfx900", TRAP, &format!("{SCALAR_STORE}\n s_dcache_wb")),
        None
    );
}

#[test]
fn the_valu_after_an_alu_exception() {
    let divide = "v_rcp_f32 v1, 0";
    assert_refused(refusal("gfx1030", divide, "v_mov_b32 v1, 0"), "v_clrexcp");
    assert_eq!(
        refusal("gfx1030", divide, "v_clrexcp\n v_mov_b32 v1, 0"),
        None
    );
}

#[test]
fn the_salu_straight_after_the_valu_on_one_register() {
    let padded = |nops| {
        format!(
            "v_writelane_b32 v0, ttmp2, 0\n .rept {nops}\n ds_nop\n .endr\n s_add_u32 ttmp2, ttmp2, 1"
        )
    };
    assert_refused(refusal("gfx1201", TRAP, &padded(7)), "ds_nop");
    assert_eq!(refusal("gfx1201", TRAP, &padded(8)), None);
}

#[test]
fn a_load_that_is_not_waited_for() {
    let using =
        |wait| format!("s_load_dwordx2 ttmp[2:3], ttmp[14:15], 0\n {wait}\n s_mov_b32 m0, ttmp3");
    assert_refused(
        refusal("gfx900", TRAP, &using("s_waitcnt vmcnt(0)")),
        "before waiting",
    );
    assert_eq!(refusal("gfx900", TRAP, &using(WAIT)), None);
}

#[test]
fn writing_the_ecc_error_bit_back() {
    let restore = "s_setreg_b32 hwreg(HW_REG_STATUS), ttmp12";
    assert_refused(
        refusal(
            "gfx900",
            TRAP,
            &format!("s_bitset1_b32 ttmp12, 17\n {restore}"),
        ),
        "ECC_ERR",
    );
    assert_eq!(refusal("gfx900", TRAP, restore), None);
}

#[test]
fn code_that_ends_too_near_an_unmapped_page() {
    let padded = |nops| format!(".rept {nops}\n s_nop 0\n .endr");
    assert_refused(refusal("gfx1150", TRAP, &padded(1000)), "prefetch");
    assert_eq!(refusal("gfx1150", TRAP, &padded(950)), None);
}

#[test]
fn a_handler_that_spins_traps_or_faults() {
    assert_refused(
        refusal("gfx900", TRAP, "spin: s_sleep 1\n s_branch spin"),
        "does not return",
    );
    assert_refused(refusal("gfx900", TRAP, TRAP), "cannot trap");
    assert_refused(
        refusal("gfx900", TRAP, "s_load_dword ttmp2, s[0:1], 0"),
        "faults",
    );
}
