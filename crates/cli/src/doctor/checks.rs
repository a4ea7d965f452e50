//! The checks of the machine and the environment.

use std::collections::BTreeSet;
use std::env;
use std::io::{self, ErrorKind};

use anyhow::Result;
use rocr_debug_host::module;
use rocr_debug_report::code::disassembler::Disassembler;
use rocr_debug_snapshot::isa::Isa;
use rocr_debug_snapshot::options;

use super::Finding;
use super::Verdict::{Limited, Ok as Good, Problem};
use super::trial::Trial;
use crate::agent;
use crate::driver::{FIRST_WITH_DEBUG, Gpu};

const NO_PERMISSION: &str = "join the group that owns it (usually `render`), and log in again";

pub fn driver(version: &io::Result<u32>) -> Finding {
    match version {
        Ok(minor) if *minor >= FIRST_WITH_DEBUG => Good.on("driver", format!("KFD 1.{minor}")),
        Ok(minor) => Limited
            .on("driver", format!("KFD 1.{minor} has no debug interface"))
            .remedy(format!(
                "upgrade to a kernel with KFD 1.{FIRST_WITH_DEBUG} or later"
            )),
        Err(error) => {
            Problem
                .on("driver", format!("/dev/kfd: {error}"))
                .remedy(match error.kind() {
                    ErrorKind::PermissionDenied => NO_PERMISSION,
                    ErrorKind::NotFound => {
                        "load amdgpu; give a container --device=/dev/kfd --device=/dev/dri; \
                 with no GPU, try `rocr-sim -- rocr-debug doctor`"
                    }
                    _ => "look for amdgpu's messages in dmesg",
                })
        }
    }
}

/// What stopping the GPU for a report involves.
pub fn preemption() -> Finding {
    if !module::has_cwsr() {
        let text =
            "amdgpu.cwsr_enable is 0, so the agent stops no queue, and a report has no waves";
        return Limited
            .on("preemption", text)
            .remedy("boot without that parameter, if the GPU is stable so");
    }
    let seconds = module::preemption_timeout().as_secs_f32();
    let text = format!(
        "a report briefly stops every process on the GPUs; if that fails for {seconds} s, the driver resets them"
    );
    Good.on("preemption", text)
}

pub fn gpu(gpu: &Gpu) -> Finding {
    let (subject, isa) = (format!("GPU node-{}", gpu.node), &gpu.isa);
    match &gpu.device {
        (path, Err(error)) => {
            let remedy = match error.kind() {
                ErrorKind::NotFound => "give a container --device=/dev/dri",
                _ => NO_PERMISSION,
            };
            Limited
                .on(subject, format!("{isa}, but {path}: {error}"))
                .remedy(remedy)
        }
        _ if Isa::named(isa).is_none() => Limited.on(subject, format!("{isa} is not supported")),
        _ if gpu.lacks_atomics => Limited.on(
            subject,
            format!("{isa} has no PCIe atomics, so a report has no trap records"),
        ),
        _ => Good.on(subject, isa),
    }
}

pub fn runtime_and_agent(trial: &Result<Trial>) -> Vec<Finding> {
    let library = match agent::library() {
        Ok(library) => library,
        Err(error) => return vec![Problem.on("agent", error)],
    };
    let trial = match trial {
        Ok(trial) => trial,
        Err(error) => {
            let remedy = "install ROCm, or name your program's own copy with --runtime";
            return vec![Problem.on("runtime", format!("{error:#}")).remedy(remedy)];
        }
    };
    let Trial { path, status, .. } = trial;
    let mut findings = if *status != 0 {
        vec![Problem.on(
            "runtime",
            format!("{path}: hsa_init fails with status {status:#x}"),
        )]
    } else if trial.isas.is_empty() {
        let finding = Problem.on("runtime", format!("{path} offers no GPU"));
        vec![finding.remedy("it may be older than the GPU; see also ROCR_VISIBLE_DEVICES")]
    } else {
        let offer = format!("{path} ({}) offers {}", age(trial), trial.isas.join(", "));
        let library = library.display();
        let agent = match trial.agent_started {
            true => Good.on("agent", format!("{library} was started by the runtime")),
            false => Problem.on("agent", format!("{library} was not started by the runtime")),
        };
        vec![Good.on("runtime", offer), agent]
    };
    findings.extend(
        trial
            .messages
            .iter()
            .map(|line| Limited.on("at start-up", line)),
    );
    findings
}

fn age(trial: &Trial) -> &'static str {
    match trial.r_version {
        ..=8 => "ROCm 5.6 or earlier",
        9 => "ROCm 5.7 to 6.1",
        10 => "ROCm 6.2 to 6.4",
        _ => "ROCm 7 or later",
    }
}

pub fn disassemblers(gpus: &[Gpu]) -> Vec<Finding> {
    let names: BTreeSet<&str> = gpus.iter().map(|gpu| &*gpu.isa).collect();
    let check =
        |isa: &'static Isa| match Disassembler::open(isa, if isa.has_wave32 { 32 } else { 64 }) {
            Ok(found) => Good.on(
                "disassembler",
                format!("{} for {}", found.library, isa.name),
            ),
            Err(missing) => Finding {
                remedy: missing.remedy,
                ..Limited.on("disassembler", missing.why)
            },
        };
    names
        .into_iter()
        .filter_map(Isa::named)
        .map(check)
        .collect()
}

const EXPANDABLE: &str = "the host cannot read such tensors, so a report may lack the bad value";

/// Variables that take something from a report: name, the harmful setting if only one is, and what
/// it does.
const HARMFUL_VARIABLES: &[(&str, Option<&str>, &str)] = &[
    (
        "HSA_ENABLE_INTERRUPT",
        Some("0"),
        "the runtime does not hear of memory faults",
    ),
    (
        "AMD_DIRECT_DISPATCH",
        Some("0"),
        "HIP launches from its own thread, so there is no launch stack",
    ),
    (
        "HSA_OVERRIDE_GFX_VERSION",
        None,
        "kernels are built for another GPU; if that is of another family, a report has no trap records",
    ),
    (
        "ROCP_TOOL_LIBRARIES",
        None,
        "without `rocr-debug run` or LD_PRELOAD, the runtime skips the agent",
    ),
    (
        "ROCPROFILER_PC_SAMPLING_BETA_ENABLED",
        None,
        "PC sampling needs the runtime's trap handler, so a report may have no trap records",
    ),
    (
        "PYTORCH_HIP_ALLOC_CONF",
        Some("expandable_segments:True"),
        EXPANDABLE,
    ),
    (
        "PYTORCH_CUDA_ALLOC_CONF",
        Some("expandable_segments:True"),
        EXPANDABLE,
    ),
    (
        "PYTORCH_ALLOC_CONF",
        Some("expandable_segments:True"),
        EXPANDABLE,
    ),
    (
        "HSA_XNACK",
        Some("1"),
        "the GPU can reach ordinary host memory, so fewer bad accesses fault",
    ),
];

pub fn environment() -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Err(error) = agent::check(&env::var_os(options::VARIABLE).unwrap_or_default()) {
        findings.push(Problem.on("environment", error));
    }
    for (name, harmful, effect) in HARMFUL_VARIABLES {
        let value = env::var(name).ok();
        if let Some(value) = value
            .filter(|value| harmful.is_none_or(|it| value.split(',').any(|part| part.trim() == it)))
        {
            let finding = Limited.on("environment", format!("{name}={value}: {effect}"));
            findings.push(finding.remedy(format!("unset {name}, if the program can do without")));
        }
    }
    let tools = env::var("HSA_TOOLS_LIB").unwrap_or_default();
    if tools.contains("librocm-debug-agent") {
        let text = "HSA_TOOLS_LIB names AMD's agent; only one of the two can debug the process";
        findings.push(
            Limited
                .on("environment", text)
                .remedy("use one agent at a time"),
        );
    }
    if findings.is_empty() {
        findings.push(Good.on("environment", "no variable is in the way"));
    }
    findings
}
