//! Who this process is: its name, and its place in a parallel job.

use std::env;
use std::path::Path;

use rocr_debug_snapshot::Process;

/// Each launcher's variables for the rank and the job's size. A launcher that others start comes
/// first: torchrun under Slurm has a rank for each GPU, Slurm one for each node.
const LAUNCHERS: [(&str, &str); 5] = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
    ("PMIX_RANK", "PMIX_SIZE"),
];

/// Describes this process.
pub fn describe() -> Process {
    let number = |name| env::var(name).ok()?.trim().parse().ok();
    let job = LAUNCHERS
        .iter()
        .find_map(|(rank, size)| Some((number(rank)?, number(size))));
    let program = env::args_os().next();
    let program = program
        .as_ref()
        .and_then(|path| Path::new(path).file_name());
    Process {
        pid: std::process::id(),
        host: rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned(),
        rank: job.map(|(rank, _)| rank),
        world_size: job.and_then(|(_, size)| size),
        program: program.map(|name| name.to_string_lossy().into_owned()),
    }
}
