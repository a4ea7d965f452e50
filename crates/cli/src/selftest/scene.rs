//! The child's side: sets up one step's mistake, says what the truth is, and launches.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use rocr_debug_report::read_json;

use super::hsa::{Gpu, Runtime};
use super::step::{Fault, Step, Truth};
use super::{kernels, process};
use crate::runtime;

/// The shape of every launch, which the kernels' `thread_number` knows too.
pub const GRID: [u32; 3] = [3, 2, 1];
pub const BLOCK: [u32; 3] = [32, 4, 1];
pub const THREADS: usize = (GRID[0] * GRID[1] * BLOCK[0] * BLOCK[1]) as usize;

/// The one thread that goes wrong. It is not the first of its wave, its block or the grid.
pub const GUILTY_BLOCK: [u32; 3] = [2, 1, 0];
pub const GUILTY_THREAD: [u32; 3] = [5, 3, 0];
const GUILTY: usize = ((GUILTY_BLOCK[1] * GRID[0] + GUILTY_BLOCK[0]) * BLOCK[0] * BLOCK[1]
    + GUILTY_THREAD[1] * BLOCK[0]
    + GUILTY_THREAD[0]) as usize;

/// What each word of the kernels' data holds.
pub const DATA: u32 = 0x600d_da7a;
/// What the load probe's destination holds before the load.
pub const BEFORE_LOAD: u32 = 0x0bef_04e0;

pub const PAGE: u64 = 4096;
const UNREACHABLE_BYTES: usize = 64 << 20;
/// Too large for the runtime to keep it mapped for its next allocation.
const FREED_BYTES: usize = 8 << 20;
/// Leads far outside every aperture.
const HUGE_INDEX: u64 = 1 << 56;
/// Sound launches that come first, so that the step's packet is not the queue's first.
const EARLIER_LAUNCHES: u64 = 3;
/// How long the runtime has to abort, once a kernel that went wrong has ended all the same.
const ABORT_DELAY: Duration = Duration::from_secs(20);

static AT_LAUNCH: OnceLock<Truth> = OnceLock::new();

fn tell(truth: &Truth) -> Result<()> {
    // Other tools may have left a line unfinished.
    let line = format!("\n{}\n", serde_json::to_string(truth)?);
    Ok(io::stdout().write_all(line.as_bytes())?)
}

extern "C" fn tell_of_fault(fault: Fault) {
    // An earlier one, such as an ECC error, is not the step's.
    let Some(at_launch) = AT_LAUNCH.get() else {
        return;
    };
    let truth = Truth {
        fault: Some(fault),
        ..at_launch.clone()
    };
    // The parent notices if the line is lacking.
    let _ = tell(&truth);
}

/// Plays one step on the GPU with this index. The agent writes its JSON to `report`.
pub fn play(step: Step, library: Option<PathBuf>, index: usize, report: &Path) -> Result<()> {
    let unreachable =
        process::reserve_unreachable(UNREACHABLE_BYTES)? + UNREACHABLE_BYTES as u64 / 2;
    let (gpu, mut truth) = start(library, index)?;

    let results = gpu.shared_words(THREADS)?;
    let sound = gpu.prepare(Step::Healthy.kernel())?;
    for _ in 0..EARLIER_LAUNCHES {
        gpu.submit(&sound, GRID, BLOCK, &[results.address()])?;
        gpu.wait()?;
    }
    if step == Step::Healthy {
        truth.reciprocals = results.words();
        tell(&truth)?;
        ensure!(!report.exists(), "the agent reported a correct kernel");
        process::request_dump();
        wait_for_report(report);
        return Ok(());
    }

    let launch = gpu.prepare(step.kernel())?;
    let table = gpu.shared_words(THREADS * 2)?;
    let (data, out) = (
        gpu.device_words(THREADS, DATA)?,
        gpu.device_words(THREADS, 0)?,
    );
    let mut arguments = vec![table.address(), data, out];
    let mut entry = 1;
    (truth.packet_index, truth.buffer, truth.address) = (EARLIER_LAUNCHES, data, unreachable);
    match step {
        Step::BadIndex => {
            // Not the start of its page, which is all that the driver tells.
            truth.address += 0x124;
            entry = (truth.address.wrapping_sub(data) as i64 / 4) as u64;
        }
        Step::Aperture => (entry, truth.address) = (HUGE_INDEX, data + HUGE_INDEX * 4),
        Step::UseAfterFree => {
            truth.buffer = gpu.freed_memory(FREED_BYTES)?;
            (arguments[1], truth.address) = (truth.buffer, truth.buffer + GUILTY as u64 * 4);
        }
        Step::LoadProbe => arguments = vec![data, unreachable, out, BEFORE_LOAD.into()],
        Step::StoreProbe => arguments = vec![unreachable],
        Step::Hang => truth.address = table.address() + GUILTY as u64 * 8,
        Step::Healthy | Step::Trap | Step::IllegalInstruction => {}
    }
    table.set(GUILTY, entry);
    tell(AT_LAUNCH.get_or_init(|| truth))?;
    gpu.submit(&launch, GRID, BLOCK, &arguments)?;

    if step == Step::Hang {
        wait_for_report(report);
        // The kernel ends only if the agent has let the GPU go on.
        table.set(GUILTY, 0);
        return gpu.wait();
    }
    gpu.wait()?;
    thread::sleep(ABORT_DELAY);
    bail!("the kernel ended, and the runtime did not abort")
}

fn start(library: Option<PathBuf>, index: usize) -> Result<(Gpu, Truth)> {
    // The runtime's threads run its code until the process ends.
    let library = Box::leak(Box::new(runtime::open(library)?));
    let hsa = Runtime::start(library)?;
    let gpus = hsa.gpus()?;
    let &agent = gpus.get(index).with_context(|| match gpus.len() {
        0 => "the runtime offers no GPU".to_owned(),
        count => format!("there is no GPU {index}: the runtime offers {count}, numbered from 0"),
    })?;
    let isa = hsa.isa(agent)?;
    let code = kernels::code_object(&isa);
    let code = code.with_context(|| format!("this build has no kernels for {isa}"))?;
    ensure!(
        runtime::agent_lists_a_gpu(),
        "the runtime did not start the agent"
    );
    hsa.on_fault(tell_of_fault)?;
    let gpu = Gpu::open(hsa, agent, code)?;
    let truth = Truth {
        r_version: runtime::r_version(library),
        isa,
        pci: hsa.pci_address(agent)?,
        ring: gpu.ring(),
        ..Truth::default()
    };
    Ok((gpu, truth))
}

/// The limit is that of the whole process.
fn wait_for_report(report: &Path) {
    while !fs::read(report).is_ok_and(|json| read_json(&json).is_ok()) {
        thread::sleep(Duration::from_millis(10));
    }
}
