//! Installing our trap handler on each GPU, and giving the runtime its own back.

mod rings;
pub mod sampling;
mod scan;

use std::borrow::Cow;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use rocr_debug_bundle::HandlerBundle;
use rocr_debug_host::topology::Node;
use rocr_debug_snapshot::trap_record::RECORD_VERSION;
use rocr_debug_snapshot::{Missing, RuntimeHandler};

pub use rings::Rings;

use crate::driver::Kfd;
use crate::hsa::{Gpu, Runtime};
use crate::log::log;
use rings::HandlerMemory;

static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/trap_handlers.bundle"));

/// No handler is near this size; a larger file is a mistake.
const LARGEST_BUNDLE: u64 = 16 << 20;

/// What installing needs.
pub struct Site<'a> {
    /// The runtime, still without our hooks.
    pub runtime: &'a Runtime,
    /// The driver.
    pub kfd: &'a Kfd,
    /// All the runtime's GPUs.
    pub gpus: &'a [Gpu],
    /// The one to install on.
    pub gpu: &'a Gpu,
    /// Its real processor.
    pub isa: &'a str,
    /// As the driver describes it; with an id of 0 if it does not.
    pub node: &'a Node,
    /// Whether the driver has a first-level handler.
    pub has_cwsr: bool,
}

/// The state of one GPU's second-level handler.
pub struct TrapHandler {
    agent: u64,
    gpu_id: u32,
    /// The runtime's own, as found at load.
    pub original: Option<RuntimeHandler>,
    ours: Result<Arc<HandlerMemory>, String>,
}

/// The bundle that `--trap-handlers` names, or else the embedded one.
pub fn bundle(path: Option<&Path>) -> Cow<'static, [u8]> {
    let Some(path) = path else {
        return EMBEDDED.into();
    };
    let read = || -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        let found = fs::metadata(path)?;
        if !found.is_file() || found.len() > LARGEST_BUNDLE {
            return Err("it is not a plain file of at most 16 MiB".into());
        }
        let bytes = fs::read(path)?;
        HandlerBundle::parse(&bytes, RECORD_VERSION)?;
        Ok(bytes)
    };
    read().map(Cow::from).unwrap_or_else(|error| {
        log!(
            Error,
            "refusing --trap-handlers={}: {error}; using the built-in ones",
            path.display()
        );
        EMBEDDED.into()
    })
}

impl TrapHandler {
    /// Installs ours, or notes why not. Call it before any queue exists: the driver stores the
    /// handler and its TMA one after the other.
    pub fn install(site: &Site, bundle: &[u8]) -> Self {
        let original = scan::find(site.gpu, site.gpus);
        let ours = install(site, bundle, original);
        if let Err(why) = &ours {
            log!(Info, "no trap handler on {}: {why}", site.isa);
        }
        Self {
            agent: site.gpu.agent.handle,
            gpu_id: site.node.gpu_id,
            original: original.ok(),
            ours,
        }
    }

    /// Our rings. They keep their records after we have given way.
    pub fn rings(&self) -> Option<&Rings> {
        self.ours.as_ref().ok().map(|memory| memory.rings())
    }

    /// Whether traps come through our handler now.
    pub fn is_installed(&self) -> bool {
        self.ours.is_ok() && !sampling::began_on(self.agent)
    }

    /// Why there are no trap records.
    pub fn missing(&self, gpu: usize) -> Option<Missing> {
        let why = match &self.ours {
            Err(why) => why,
            Ok(_) if self.is_installed() => return None,
            Ok(_) => "a profiler began PC sampling, which needs the runtime's own trap handler",
        };
        Some(Missing::new(format!("trap records of GPU {gpu}"), why))
    }

    /// Keeps `s_trap 3` harmless under a debug session, until the returned action runs.
    pub fn hide_debug_session(&self) -> impl FnOnce() + Send + Sync + use<> {
        let memory = self.ours.as_ref().ok().cloned();
        memory
            .iter()
            .for_each(|memory| memory.rings().hide_debug_session(true));
        move || {
            memory
                .iter()
                .for_each(|memory| memory.rings().hide_debug_session(false))
        }
    }

    /// Gives the runtime its handler back.
    pub fn uninstall(&self, kfd: &Kfd) {
        if let Some(original) = self.original.filter(|_| self.is_installed()) {
            let restored = kfd.set_trap_handler(self.gpu_id, original.address, original.tma);
            // Waves can still reach our memory, so it must never be freed.
            if restored.is_err() {
                std::mem::forget(self.ours.clone());
            }
        }
    }

    /// Frees our handler after [`TrapHandler::uninstall`], if nothing else can reach it.
    pub fn free(self, runtime: &Runtime) {
        if let Some(memory) = self.ours.ok().and_then(Arc::into_inner) {
            memory.free(runtime);
        }
    }
}

fn install(
    site: &Site,
    bundle: &[u8],
    original: Result<RuntimeHandler, scan::NotFound>,
) -> Result<Arc<HandlerMemory>, String> {
    let bundle = HandlerBundle::parse(bundle, RECORD_VERSION).map_err(|error| error.to_string())?;
    let (isa, pretended) = (site.isa, &site.gpu.isa);
    let image = bundle
        .image_for(isa)
        .ok_or_else(|| format!("this agent has no trap handler for {isa}"))?;
    if bundle.image_for(pretended) != Some(image) {
        return Err(format!(
            "the runtime takes this {isa} for a {pretended}, whose trap handler differs"
        ));
    }
    if !site.has_cwsr {
        return Err(
            "the agent's trap handler needs the driver's, and amdgpu.cwsr_enable is 0".into(),
        );
    }
    if site.node.lacks_atomics {
        return Err(
            "the agent's trap handler needs PCIe atomics, which the GPU's slot lacks".into(),
        );
    }
    let original = original.map_err(|error| error.to_string())?;
    if site.node.gpu_id == 0 {
        return Err("the GPU is not in the driver's topology".into());
    }
    if sampling::may_have_begun(site.runtime, site.gpu) {
        return Err("a profiler that loaded before the agent may have begun PC sampling".into());
    }
    let memory = HandlerMemory::new(site.runtime, site.gpu, image, &original)
        .map_err(|error| format!("no memory for the trap handler: {error}"))?;
    // On failure the memory stays allocated, since a stalled call may yet install it.
    site.kfd
        .set_trap_handler(
            site.node.gpu_id,
            memory.code_address(),
            memory.tma_address(),
        )
        .map_err(|error| error.to_string())?;
    Ok(Arc::new(memory))
}
