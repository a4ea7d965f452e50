//! What a report will hold, given the driver, the runtime and the GPU (docs/support.md).

use std::collections::BTreeMap;

use rocr_debug_host::module;
use rocr_debug_report::code::disassembler::Disassembler;
use rocr_debug_snapshot::isa::Isa;

use super::Finding;
use super::Verdict::{Limited, Ok as Good};
use super::trial::Trial;
use crate::driver::Gpu;
use crate::runtime;

/// The forecast for each kind of GPU that the runtime offers.
pub fn by_isa<'a>(
    minor: u32,
    gpus: &'a [Gpu],
    trial: &'a Trial,
) -> BTreeMap<&'a str, Vec<Finding>> {
    let upgrade = runtime::upgrade_for_new_path(trial.r_version, minor, gpus);
    let forecast = |name: &'a String| match Isa::named(name) {
        Some(_) if !module::has_cwsr() => (&**name, without_waves()),
        Some(isa) => (&**name, supported(isa, upgrade)),
        None => (&**name, unsupported()),
    };
    // Under an override the runtime names another processor than the one that a report is about.
    let real = |name: &'a String| match gpus {
        [first, rest @ ..]
            if rest.iter().all(|it| it.isa == first.isa) && first.isa != "unknown" =>
        {
            &first.isa
        }
        _ => name,
    };
    trial.isas.iter().map(real).map(forecast).collect()
}

fn unsupported() -> Vec<Finding> {
    vec![Limited.on(
        "events",
        "the faulting page, its buffer and the pending kernels; no waves",
    )]
}

fn without_waves() -> Vec<Finding> {
    vec![
        Limited.on(
            "place",
            "the pending kernels and their launch stacks; no line for a trap or a hang",
        ),
        Limited.on(
            "access",
            "only as a candidate, where emulating the launch finds it",
        ),
    ]
}

fn supported(isa: &'static Isa, upgrade: Option<&str>) -> Vec<Finding> {
    let must_ask = isa.driver.launch_ids_on_request && !isa.driver.launch_ids_with_newer_firmware;
    let block = match upgrade.filter(|_| must_ask) {
        Some(upgrade) => Limited
            .on(
                "thread",
                "no block or thread: waves are launched without their ids",
            )
            .remedy(format!("get {upgrade}")),
        None => Good.on("thread", "the block and the thread"),
    };
    let access = match Disassembler::open(isa, 64) {
        Ok(_) => Good.on(
            "access",
            "the faulting instruction, its address and the buffer",
        ),
        Err(_) => Limited.on("access", "only the page, and where the waves stopped"),
    };
    vec![
        events(isa, upgrade),
        Good.on(
            "place",
            "the kernel and its launch stack; source lines if built with -g",
        ),
        block,
        access,
    ]
}

fn events(isa: &Isa, upgrade: Option<&str>) -> Finding {
    const WATCH: &str = "--hang-timeout=SECONDS reports such a hang";
    let text = match upgrade {
        Some(_) if isa.traps.heard_on_old_path => {
            "faults and traps; an ALU exception or __builtin_debugtrap() hangs the program"
        }
        Some(_) => "page faults and invalid launches; traps and other exceptions hang the program",
        None if isa.traps.off_without_session => {
            "page faults, aborts and invalid launches; this GPU tells the driver of no other exception"
        }
        None => return Good.on("events", "every fault, trap, exception and invalid launch"),
    };
    Limited.on("events", text).remedy(match upgrade {
        Some(upgrade) => format!("get {upgrade}; until then, {WATCH}"),
        None => WATCH.into(),
    })
}
