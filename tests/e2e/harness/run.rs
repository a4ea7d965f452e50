//! Describing one run: program, GPUs, agent and limits.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::tally::record;
use super::target::{card_index, physical_isas};
use super::{Outcome, Program, Running, Target, agent_library, on_hardware, rocr_debug, rocr_sim};

/// How the agent gets into the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loading {
    /// It does not.
    Absent,
    /// By `rocr-debug run`.
    Launcher,
    /// By `HSA_TOOLS_LIB` alone.
    ToolsLib,
    /// By `LD_PRELOAD` alone.
    Preload,
    /// By the test's own means. Only the options are put in the environment.
    Manual,
}

/// `rocr-sim --gpu ISA -- rocr-debug run --json=report.json -- PROGRAM`, in an empty directory.
#[derive(Clone, Debug)]
pub struct Run {
    program: Program,
    target: Target,
    gpus: Vec<&'static str>,
    arguments: Vec<OsString>,
    simulator_options: Vec<OsString>,
    agent_options: Vec<OsString>,
    wrapper: Vec<OsString>,
    executable: Option<OsString>,
    variables: Vec<(String, OsString)>,
    loading: Loading,
    json: bool,
    limit: Duration,
}

fn owned(words: impl IntoIterator<Item: AsRef<OsStr>>) -> impl Iterator<Item = OsString> {
    words.into_iter().map(|word| word.as_ref().to_owned())
}

impl Run {
    /// A run of a [`Program`], or of the catalogue's program of that name.
    pub fn new(program: impl Into<Program>, target: &Target) -> Self {
        Self {
            program: program.into(),
            target: target.clone(),
            gpus: vec![target.isa],
            arguments: Vec::new(),
            simulator_options: Vec::new(),
            agent_options: Vec::new(),
            wrapper: Vec::new(),
            executable: None,
            // HIP 7 would return an error from a fault where the earlier ones abort.
            variables: vec![("HIP_SKIP_ABORT_ON_GPU_ERROR".into(), "0".into())],
            loading: Loading::Launcher,
            json: true,
            limit: Duration::from_secs(60),
        }
    }

    /// Adds arguments for the program.
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.arguments.extend(owned(arguments));
        self
    }

    /// Adds options for the agent.
    pub fn agent(mut self, options: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.agent_options.extend(owned(options));
        self
    }

    /// Leaves out `--json=report.json`.
    pub fn no_json(mut self) -> Self {
        self.json = false;
        self
    }

    /// Runs the program bare.
    pub fn no_agent(self) -> Self {
        self.loading(Loading::Absent)
    }

    /// Loads the agent another way than by the launcher.
    pub fn loading(mut self, loading: Loading) -> Self {
        self.loading = loading;
        self
    }

    /// Adds options for `rocr-sim`. The target must come from [`super::simulated`].
    pub fn sim(mut self, options: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.simulator_options.extend(owned(options));
        self
    }

    /// Adds a simulated GPU after the target's. The target must come from [`super::simulated`].
    pub fn another_gpu(mut self, isa: &'static str) -> Self {
        self.gpus.push(isa);
        if !self.target.siblings.contains(&isa) {
            self.target.siblings.push(isa);
        }
        self
    }

    /// Simulates this GPU, though the program is compiled for the target's.
    pub fn in_place_of_the_gpu(mut self, isa: &'static str) -> Self {
        self.gpus[0] = isa;
        self
    }

    /// Puts a command such as `gdb --args` or `mpirun` after the simulator and before the rest.
    pub fn under(mut self, wrapper: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.wrapper.extend(owned(wrapper));
        self
    }

    /// Runs this file in place of the compiled program: a stripped copy, or another command.
    pub fn executable(mut self, path: impl AsRef<Path>) -> Self {
        self.executable = Some(path.as_ref().into());
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    /// Changes the time after which the run is killed and the test fails.
    pub fn limit_seconds(mut self, seconds: u64) -> Self {
        self.limit = Duration::from_secs(seconds);
        self
    }

    /// Runs it to its end.
    pub fn finish(&self) -> Outcome {
        self.spawn().finish()
    }

    /// Starts it.
    pub fn spawn(&self) -> Running {
        record(&self.target.test, &["gpu"]);
        Running::start(self.command_line(), Some(self.program.clone()), self.limit)
    }

    fn command_line(&self) -> Command {
        // `env` runs the rest of its line, whether that begins with the simulator or not.
        let mut command = Command::new("env");
        let inherited = env::vars_os().map(|(name, _)| name);
        for name in inherited.filter(|name| changes_the_run(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        if on_hardware() {
            let is_plain = self.simulator_options.is_empty() && self.gpus == [self.target.isa];
            assert!(is_plain, "this run needs a target from `simulated`");
            // The tests count on there being one GPU.
            if physical_isas().len() > 1 {
                command.env("ROCR_VISIBLE_DEVICES", card_index().to_string());
            }
            // From the usual high addresses an overrun of gigabytes may leave the aperture, and such a
            // GPU would tell nobody. From low ones it is a page fault.
            if self.target.has_traps_off() {
                command.args(["setarch", "--addr-compat-layout"]);
            }
        } else {
            command.arg(rocr_sim());
            command.args(self.gpus.iter().flat_map(|isa| ["--gpu", isa]));
            command.args(&self.simulator_options).arg("--");
        }
        command.args(&self.wrapper);
        self.add_agent(&mut command);
        let compiled = || self.program.build(&self.target).into();
        command.arg(self.executable.clone().unwrap_or_else(compiled));
        command.args(&self.arguments).envs(self.variables.clone());
        if on_hardware() {
            keep_the_loaders_lists(&mut command);
        }
        command
    }

    fn add_agent(&self, command: &mut Command) {
        let json = self.json.then_some(OsStr::new("--json=report.json"));
        let options = json
            .into_iter()
            .chain(self.agent_options.iter().map(|o| &**o));
        match self.loading {
            Loading::Absent => return,
            Loading::Launcher => {
                command.arg(rocr_debug()).arg("run").args(options).arg("--");
                return;
            }
            Loading::ToolsLib => command.env("HSA_TOOLS_LIB", agent_library()),
            Loading::Preload => command.env("LD_PRELOAD", agent_library()),
            Loading::Manual => command,
        };
        let options = shlex::try_join(options.map(|option| option.to_str().unwrap()));
        command.env("ROCM_DEBUG_AGENT_OPTIONS", options.unwrap());
    }
}

/// Adds the machine's own libraries and directories after those that a test has set.
fn keep_the_loaders_lists(command: &mut Command) {
    // Cargo's own entries would offer the loader a second copy of the agent.
    let build = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    for name in ["LD_PRELOAD", "LD_LIBRARY_PATH"] {
        let Some(inherited) = env::var_os(name) else {
            continue;
        };
        let is_cargos = |entry: &Path| name == "LD_LIBRARY_PATH" && entry.starts_with(build);
        let set = command
            .get_envs()
            .find(|it| it.0 == name)
            .and_then(|it| it.1);
        let entries = (set.into_iter().flat_map(env::split_paths))
            .chain(env::split_paths(&inherited).filter(|entry| !is_cargos(entry)));
        let list = env::join_paths(entries).unwrap();
        command.env(name, list);
    }
}

/// Whether a variable of the developer's shell, or of Cargo, would change what is tested. A
/// machine's own runtime may need the loader's variables.
fn changes_the_run(name: &str) -> bool {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    starts(&["HSA_TOOLS", "HSA_ENABLE", "ROCM_DEBUG"]) || starts(&["LD_"]) && !on_hardware()
}
