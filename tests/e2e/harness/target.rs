//! The pairings of GPU and runtime that tests run on.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use super::tally::{assert_explained, record};
use super::{full_matrix, has_simulator, of_release, on_hardware, skip, test_name};

const OLD_ISAS: &[&str] = &["gfx900", "gfx906", "gfx908", "gfx90a", "gfx1010", "gfx1030"];
const NEW_ISAS: &[&str] = &["gfx942", "gfx1100", "gfx1151", "gfx1201"];
/// These differ from one of the above in little but their names.
const RELATIVES: &[&str] = &["gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1200"];

/// What ROCm 7.2 is tried on outside the full matrix.
const ROCM_7_SAMPLE: &[&str] = &["gfx90a", "gfx1201"];

/// An installation of ROCr and, usually, HIP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// Debian 12's 5.2.3, which takes the old exception path.
    Rocm5,
    /// conda-forge's 6.3.3.
    Rocm6,
    /// Debian experimental's 7.2, unpacked with its own libc.
    Rocm7,
    /// Debian unstable's, unpacked in the same way with the programs of `make test-field`.
    #[allow(dead_code, reason = "only those tests ask for it")]
    Field,
    /// The one that `ROCR_TEST_RUNTIME` names, or on hardware the machine's own.
    Other,
}

impl Runtime {
    fn prefix(self) -> PathBuf {
        match self {
            Self::Rocm5 => "/usr".into(),
            Self::Rocm6 => downloads().join("rocm-6.3.3"),
            Self::Rocm7 => downloads().join("rocm-7.2/usr"),
            Self::Field => downloads().join("field/usr"),
            Self::Other => ["ROCR_TEST_RUNTIME", "ROCM_PATH"]
                .into_iter()
                .filter_map(env::var_os)
                .map(PathBuf::from)
                .chain(
                    ["/opt/rocm".into()]
                        .into_iter()
                        .filter(|rocm: &PathBuf| rocm.exists()),
                )
                .next()
                .unwrap_or("/usr".into()),
        }
    }

    /// The path of one of its libraries, such as `amdhip64`, if that is installed.
    pub fn library(self, name: &str) -> Option<PathBuf> {
        ["lib/x86_64-linux-gnu", "lib64", "lib"]
            .into_iter()
            .map(|directory| self.prefix().join(directory).join(format!("lib{name}.so")))
            .find(|library| library.exists())
    }

    /// The directory of its libraries.
    pub fn directory(self) -> PathBuf {
        let rocr = self.library("hsa-runtime64");
        rocr.unwrap().parent().unwrap().to_owned()
    }

    /// The dynamic loader for its programs: the one beside it, if it brings its own libc.
    pub fn loader(self) -> PathBuf {
        let own = self.directory().join("ld-linux-x86-64.so.2");
        Some(own)
            .filter(|own| own.exists())
            .unwrap_or("/lib64/ld-linux-x86-64.so.2".into())
    }

    /// Whether it predates ROCm 6, going by the version of its HIP.
    pub fn is_old(self) -> bool {
        let hip = self.library("amdhip64");
        hip.is_some_and(|hip| hip.with_extension("so.5").exists())
    }

    pub(super) fn knows(self, isa: &str) -> bool {
        match self {
            Self::Rocm5 => OLD_ISAS.contains(&isa),
            Self::Rocm6 => isa != "gfx950",
            Self::Rocm7 | Self::Field | Self::Other => true,
        }
    }
}

/// Where `make test` puts what it takes from conda-forge, PyPI and Debian's newer suites.
pub fn downloads() -> PathBuf {
    let home_cache = || env::home_dir().unwrap().join(".cache");
    let cache = env::var_os("XDG_CACHE_HOME").filter(|cache| !cache.is_empty());
    cache
        .map_or_else(home_cache, PathBuf::from)
        .join("rocr-debug-agent")
}

/// One GPU under one runtime.
#[derive(Clone, Debug)]
pub struct Target {
    /// The processor name, such as `gfx90a`.
    pub isa: &'static str,
    /// The runtime that programs link to.
    pub runtime: Runtime,
    /// The ISAs that were asked for together, which share one fat binary.
    pub(super) siblings: Vec<&'static str>,
    /// The test that asked for it, which may hand it to other threads.
    pub(super) test: String,
}

impl Target {
    /// Whether the GPU enters no trap handler unless a debug session is open.
    pub fn has_traps_off(&self) -> bool {
        self.isa.starts_with("gfx110")
    }

    /// Whether the GPU has both wave32 and wave64.
    pub fn has_wave32(&self) -> bool {
        self.isa.starts_with("gfx1")
    }

    /// The lanes of a wave, unless it is compiled for wave64.
    pub fn lanes(&self) -> u32 {
        if self.has_wave32() { 32 } else { 64 }
    }

    /// Whether it is an MI200 or a later card of that line, which have precise memory exceptions.
    pub fn is_cdna2_or_later(&self) -> bool {
        ["gfx90a", "gfx94", "gfx95"]
            .iter()
            .any(|it| self.isa.starts_with(it))
    }

    /// The word that encodes `s_trap 2`.
    pub fn s_trap_2(&self) -> &'static str {
        match ["gfx11", "gfx12"].iter().any(|it| self.isa.starts_with(it)) {
            true => "0xbf900002",
            false => "0xbf920002",
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {:?}", self.isa, self.runtime)
    }
}

/// Each of `isas` on the first runtime that [`pairings_of`] gives; in the full matrix, on every one.
///
/// ROCm 5.2.3 counts only where it reports traps and gives waves their ids. Tests that allow for
/// the rest ask for [`pairings_of`].
///
/// Here and in the functions below, `isas` are a sample. On hardware the machine's GPU and runtime
/// stand in for them, whichever they are.
pub fn targets(isas: &[&'static str]) -> Vec<Target> {
    let is_whole = |it: &Target| {
        !(it.runtime.is_old() && (it.isa == "gfx90a" || it.isa.starts_with("gfx103")))
    };
    let mut targets = of_release("6 or later, on this GPU", is_whole, pairings_of(isas));
    if !full_matrix() {
        targets.dedup_by_key(|target| target.isa);
    }
    targets
}

/// Like [`targets`], for a test that needs the simulator's options: on hardware there are none.
pub fn simulated(isas: &[&'static str]) -> Vec<Target> {
    match has_simulator() {
        true => targets(isas),
        false => Vec::new(),
    }
}

/// Every family on every runtime that knows it; in the full matrix, every supported ISA.
pub fn pairings() -> Vec<Target> {
    if on_hardware() {
        return pairings_of(&[card()]);
    }
    let mut isas = [OLD_ISAS, NEW_ISAS].concat();
    isas.extend(RELATIVES.iter().filter(|_| full_matrix()));
    // Compiling for it takes a newer clang than `make test` installs.
    isas.extend(env::var_os("ROCR_TEST_RUNTIME").map(|_| "gfx950"));
    let mut targets = pairings_of(&isas);
    if env::var_os("ROCR_TEST_RUNTIME").is_none() {
        // The same siblings, so that a plain HSA program is compiled once.
        let is_wanted = |it: &Target| full_matrix() || ROCM_7_SAMPLE.contains(&it.isa);
        targets.extend(on_rocm_7(&isas).into_iter().filter(is_wanted));
    }
    targets
}

/// Each of `isas` on ROCm 7.2, or on the runtime that has been chosen in place of all.
pub fn on_rocm_7(isas: &[&'static str]) -> Vec<Target> {
    on_runtimes(&runtimes(&[Runtime::Rocm7]), isas)
}

/// Runs `check` on all of `targets`, and only then fails, saying on which it did, and why.
pub fn on_each(targets: impl IntoIterator<Item = Target>, check: impl Fn(&Target)) {
    let targets: Vec<Target> = targets.into_iter().collect();
    assert_explained(targets.is_empty());
    let failure = |target: &Target| {
        let panic = catch_unwind(AssertUnwindSafe(|| check(target))).err()?;
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let why = formatted.or(panic.downcast_ref::<&str>().copied());
        Some(format!("failed for {target}: {:.500}", why.unwrap_or("")))
    };
    let failures: Vec<String> = targets.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Each of `isas` on ROCm 6.3.3 and then 5.2.3, where they know it, and gfx950 on 7.2.
pub fn pairings_of(isas: &[&'static str]) -> Vec<Target> {
    let mut wanted = vec![Runtime::Rocm6, Runtime::Rocm5];
    wanted.extend(isas.contains(&"gfx950").then_some(Runtime::Rocm7));
    let mut targets = on_runtimes(&runtimes(&wanted), isas);
    targets.retain(|it| it.runtime != Runtime::Rocm7 || it.isa == "gfx950");
    targets
}

/// Each of `isas` on each of `runtimes` that knows it.
pub fn on_runtimes(runtimes: &[Runtime], isas: &[&'static str]) -> Vec<Target> {
    record(&test_name(), &["chose"]);
    let (isas, only) = match on_hardware() && !isas.is_empty() {
        true => (&[card()][..], None),
        false => (isas, env::var("ROCR_TEST_ISA").ok()),
    };
    let wanted = |isa: &&str| only.as_ref().is_none_or(|only| only == isa);
    let wanted: Vec<&str> = isas.iter().copied().filter(wanted).collect();
    if wanted.is_empty() && !isas.is_empty() {
        skip(&format!("needs one of {isas:?}"));
    }
    let mut targets = Vec::new();
    for &isa in &wanted {
        for &runtime in runtimes.iter().filter(|runtime| runtime.knows(isa)) {
            let siblings = wanted.clone();
            targets.push(Target {
                isa,
                runtime,
                siblings,
                test: test_name(),
            });
        }
    }
    targets
}

fn runtimes(wanted: &[Runtime]) -> Vec<Runtime> {
    let mut runtimes = match on_hardware() || env::var_os("ROCR_TEST_RUNTIME").is_some() {
        true => vec![Runtime::Other],
        false => wanted.to_vec(),
    };
    runtimes.retain(|runtime| {
        let installed = runtime.library("hsa-runtime64").is_some();
        if !installed {
            skip(&format!("no ROCr in {}", runtime.prefix().display()));
        }
        installed
    });
    assert!(
        !runtimes.is_empty() || wanted == [Runtime::Rocm7],
        "no runtime: `make test` installs one"
    );
    runtimes
}

/// The processor name of the GPU that tests use on hardware: the first that is visible.
fn card() -> &'static str {
    physical_isas()[card_index()]
}

/// Its place among the machine's GPUs.
pub(super) fn card_index() -> usize {
    // Programs without HIP ignore these, and would fault on the card that was meant to be spared.
    for name in ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"] {
        let chosen = env::var(name).unwrap_or_default();
        assert!(
            matches!(chosen.split(',').next(), Some("" | "0")),
            "unset {name}, and choose the GPU with ROCR_VISIBLE_DEVICES"
        );
    }
    let visible = env::var("ROCR_VISIBLE_DEVICES").unwrap_or("0".into());
    let index = visible.split(',').next().and_then(|it| it.parse().ok());
    let index = index.filter(|&index| index < physical_isas().len());
    index.expect("ROCR_VISIBLE_DEVICES must begin with the number of a GPU")
}

/// The processor names of the machine's GPUs, of which there must be one.
pub(super) fn physical_isas() -> Vec<&'static str> {
    let nodes = Path::new("/sys/class/kfd/kfd/topology/nodes");
    let isas: Vec<&str> = (0..)
        .map(|node: u32| nodes.join(node.to_string()))
        .take_while(|node| node.exists())
        .filter_map(|node| {
            let properties = fs::read_to_string(node.join("properties")).ok()?;
            let mut lines = properties.lines();
            let version = lines.find_map(|line| line.strip_prefix("gfx_target_version "))?;
            let version: u32 = version.parse().ok().filter(|&version| version != 0)?;
            let (major, minor, step) = (version / 10000, version / 100 % 100, version % 100);
            Some(&*format!("gfx{major}{minor:x}{step:x}").leak())
        })
        .collect();
    assert!(!isas.is_empty(), "this machine has no AMD GPU");
    isas
}
