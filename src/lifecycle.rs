//! The order in which the agent's parts start and stop.

use std::io;
use std::sync::Arc;

use crate::agent::{self, Agent};
use crate::debugger::lists;
use crate::hsa::{Runtime, Table};
use crate::log::log;
use crate::settings::Settings;
use crate::{checker, hooks, ledger, reporter};

/// Why the agent does nothing in this process.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// A process can load two copies of the runtime, but only one can use the driver.
    #[error("another copy of the runtime has loaded the agent already")]
    SecondRuntime,
    /// Nothing works without the driver.
    #[error("cannot open /dev/kfd: {0}")]
    NoDriver(io::Error),
    /// Nor without the reporting thread.
    #[error("cannot start a thread: {0}")]
    NoThread(io::Error),
}

/// Starts everything.
pub fn start(table: Table) -> Result<(), StartError> {
    if let Some(agent) = agent::current() {
        // A runtime that is given two names of one library calls it twice.
        let again = agent.runtime.table.address() == table.address();
        return again.then_some(()).ok_or(StartError::SecondRuntime);
    }
    let (settings, runtime) = (Settings::from_environment(), Runtime::new(table));
    settings.prepare_paths();
    if !hooks::ioctl::install(&runtime) {
        log!(
            Info,
            "cannot watch the runtime's ioctls; reports will need a debug session"
        );
    }
    let agent = Arc::new(Agent::new(settings, runtime).map_err(StartError::NoDriver)?);
    if let Err(error) = reporter::start(&agent) {
        agent.release_gpus();
        return Err(StartError::NoThread(error));
    }
    agent::replace(Some(Arc::clone(&agent)));

    let gpus: Vec<_> = agent.devices.iter().map(|it| it.gpu.clone()).collect();
    lists::add_gpus(&agent);
    ledger::open(&gpus);
    checker::start(&agent);
    hooks::install(&agent, &gpus);
    log!(Info, "loaded, on {} GPUs", agent.devices.len());
    Ok(())
}

/// Stops everything, and says whether all could be released.
pub fn stop() -> bool {
    let Some(agent) = agent::replace(None) else {
        return true;
    };
    checker::finish(&agent);
    let reporter_ended = reporter::stop();
    hooks::signals::uninstall();
    agent.release_gpus();
    ledger::reset();
    hooks::guard::reset();
    lists::clear();
    log!(Info, "unloaded");

    let Some(Agent {
        devices, runtime, ..
    }) = Arc::into_inner(agent)
    else {
        return false;
    };
    for device in devices {
        device.trap_handler.free(&runtime);
    }
    reporter_ended
}
