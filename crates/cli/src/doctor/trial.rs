//! Really starts the runtime with the agent, in a child process that may crash or hang.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, mem};

use anyhow::{Context, Result, bail};
use libloading::os::unix::Library;
use rocr_debug_snapshot::options;
use serde::{Deserialize, Serialize};

use crate::{agent, runtime};

const TIME_LIMIT_SECONDS: u32 = 60;

/// What starting the runtime showed.
#[derive(Default, Serialize, Deserialize)]
pub struct Trial {
    /// The runtime's file.
    pub path: String,
    /// What `hsa_init` returned.
    pub status: u32,
    /// `_amdgpu_r_debug.r_version`, the only mark of its age that every runtime has.
    pub r_version: u32,
    /// The processor of each GPU that the runtime offers.
    pub isas: Vec<String>,
    /// Whether the runtime started the agent, and the agent found a GPU.
    pub agent_started: bool,
    /// What the runtime and the agent printed.
    #[serde(skip)]
    pub messages: Vec<String>,
}

/// Runs [`main`] in a child, loaded as `rocr-debug run` would load it.
pub fn run(runtime: Option<&Path>) -> Result<Trial> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["doctor", "--trial"]);
    command.args(
        runtime
            .iter()
            .flat_map(|path| ["--runtime".as_ref(), *path]),
    );
    command
        .envs(agent::loading_environment()?)
        .env_remove(options::VARIABLE);
    let output = command.output()?;
    let messages = String::from_utf8_lossy(&output.stderr);
    // Other tools may print too.
    let printed = String::from_utf8_lossy(&output.stdout);
    let trial = printed
        .lines()
        .find_map(|line| serde_json::from_str(line).ok());
    match (trial, output.status.signal()) {
        (Some(trial), _) => Ok(Trial {
            messages: messages.lines().map(String::from).collect(),
            ..trial
        }),
        (None, Some(libc::SIGALRM)) => bail!("it did not start within {TIME_LIMIT_SECONDS} s"),
        (None, Some(_)) => bail!("it crashed while starting ({}): {messages}", output.status),
        (None, None) => bail!("{}", messages.trim().trim_start_matches("rocr-debug: ")),
    }
}

/// The child's side: prints a [`Trial`].
pub fn main(runtime: Option<PathBuf>) -> Result<ExitCode> {
    // SAFETY: alarm touches no memory.
    unsafe { libc::alarm(TIME_LIMIT_SECONDS) };
    let runtime = runtime::open(runtime)?;
    // SAFETY: a library with these symbols is ROCr, whose header gives them these types.
    let trial = unsafe { start(&runtime) }.context("it is not the ROCm runtime")?;
    // The runtime's threads are still running its code.
    mem::forget(runtime);
    writeln!(io::stdout(), "\n{}", serde_json::to_string(&trial)?)?;
    Ok(ExitCode::SUCCESS)
}

type GetInfo = unsafe extern "C" fn(agent: u64, attribute: u32, value: *mut c_void) -> u32;
type Visit = unsafe extern "C" fn(agent: u64, agents: &mut Vec<u64>) -> u32;

/// # Safety
/// `runtime` is ROCr, or lacks its symbols.
unsafe fn start(runtime: &Library) -> Result<Trial, libloading::Error> {
    const NAME: u32 = 0;
    unsafe extern "C" fn collect(agent: u64, agents: &mut Vec<u64>) -> u32 {
        agents.push(agent);
        0
    }
    let mut trial = Trial::default();
    let mut agents = Vec::new();
    // SAFETY: the types are those of hsa.h and link.h, and a name fits in 64 bytes with its NUL.
    unsafe {
        let init = *runtime.get::<unsafe extern "C" fn() -> u32>("hsa_init")?;
        let iterate = runtime
            .get::<unsafe extern "C" fn(Visit, &mut Vec<u64>) -> u32>("hsa_iterate_agents")?;
        let get_info = runtime.get::<GetInfo>("hsa_agent_get_info")?;
        let mut module: libc::Dl_info = mem::zeroed();
        if libc::dladdr(init as *const c_void, &mut module) != 0 {
            trial.path = CStr::from_ptr(module.dli_fname).to_string_lossy().into();
        }
        trial.status = init();
        trial.r_version = runtime::r_version(runtime);
        iterate(collect, &mut agents);
        for agent in agents {
            let mut name = [0u8; 64];
            get_info(agent, NAME, name.as_mut_ptr().cast());
            let name = CStr::from_bytes_until_nul(&name)
                .unwrap_or_default()
                .to_string_lossy();
            trial
                .isas
                .extend(name.starts_with("gfx").then(|| name.into()));
        }
    }
    trial.agent_started = runtime::agent_lists_a_gpu();
    Ok(trial)
}
