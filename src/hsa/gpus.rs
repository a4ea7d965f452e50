//! The runtime's agents and their memory pools.
#![allow(unsafe_code)]

use std::ffi::CStr;

use zerocopy::{FromBytes, IntoBytes};

use super::runtime::{check, collect};
use super::sys::*;
use super::table::core_slot;
use super::{Runtime, slots};

/// `HSA_AMD_AGENT_INFO_DRIVER_UID`, from ROCm 5.7.
const DRIVER_UID: u32 = 0xA112;

/// A GPU that the runtime shows. Reports name it by its index in [`Runtime::gpus`].
#[derive(Clone, Debug)]
pub struct Gpu {
    /// The runtime's handle.
    pub agent: hsa_agent_t,
    /// The processor, such as `gfx90a`.
    pub isa: String,
    /// The marketing name.
    pub name: String,
    /// The runtime's node number.
    pub node: u32,
    /// KFD's `gpu_id`, where the runtime tells it.
    pub driver_id: Option<u32>,
    /// The PCI domain, and the bus, device and function.
    pub pci: (u32, u32),
    /// The memory's clock.
    pub memory_mhz: u32,
    /// Its own memory pools.
    pub pools: Vec<hsa_amd_memory_pool_t>,
}

impl Runtime {
    /// The GPUs, in the runtime's order.
    pub fn gpus(&self) -> Vec<Gpu> {
        let describe = |agent| Gpu {
            agent,
            isa: self.agent_text(agent, HSA_AGENT_INFO_NAME),
            name: self.agent_text(agent, HSA_AMD_AGENT_INFO_PRODUCT_NAME),
            node: self.agent_number(agent, HSA_AGENT_INFO_NODE).unwrap_or(0),
            driver_id: self.agent_number(agent, DRIVER_UID),
            pci: (
                self.agent_number(agent, HSA_AMD_AGENT_INFO_DOMAIN)
                    .unwrap_or(0),
                self.agent_number(agent, HSA_AMD_AGENT_INFO_BDFID)
                    .unwrap_or(0),
            ),
            memory_mhz: self
                .agent_number(agent, HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY)
                .unwrap_or(0),
            pools: self.pools(agent),
        };
        self.agents(HSA_DEVICE_TYPE_GPU)
            .into_iter()
            .map(describe)
            .collect()
    }

    /// The fine-grained host pool that the runtime keeps its own trap handler in.
    pub(super) fn kernarg_pool(&self) -> Option<hsa_amd_memory_pool_t> {
        let get_info = self.table.get(slots::MEMORY_POOL_GET_INFO)?;
        let cpus = self.agents(HSA_DEVICE_TYPE_CPU);
        cpus.into_iter()
            .flat_map(|cpu| self.pools(cpu))
            .find(|&pool| {
                let mut flags = 0u32;
                // SAFETY: the attribute is a 32-bit integer.
                unsafe {
                    get_info(
                        pool.handle,
                        HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS,
                        (&raw mut flags).cast(),
                    )
                };
                flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT != 0
            })
    }

    fn agents(&self, device: hsa_device_type_t) -> Vec<hsa_agent_t> {
        let mut agents = Vec::<hsa_agent_t>::new();
        if let Some(iterate) = self.table.get(core_slot!(hsa_iterate_agents_fn)) {
            // SAFETY: `collect` gets the vector of its own item type.
            unsafe { iterate(Some(collect::<hsa_agent_t>), (&raw mut agents).cast()) };
        }
        agents.retain(|&agent| self.agent_number(agent, HSA_AGENT_INFO_DEVICE) == Some(device));
        agents
    }

    fn pools(&self, agent: hsa_agent_t) -> Vec<hsa_amd_memory_pool_t> {
        let mut pools = Vec::<hsa_amd_memory_pool_t>::new();
        if let Some(iterate) = self.table.get(slots::AGENT_ITERATE_MEMORY_POOLS) {
            // SAFETY: `collect` gets the vector of its own item type.
            unsafe {
                iterate(
                    agent,
                    collect::<hsa_amd_memory_pool_t>,
                    (&raw mut pools).cast(),
                )
            };
        }
        pools
    }

    fn agent_number(&self, agent: hsa_agent_t, attribute: u32) -> Option<u32> {
        let value = self.agent_info(agent, attribute)?;
        u32::read_from_prefix(value.as_bytes())
            .ok()
            .map(|(number, _)| number)
    }

    fn agent_text(&self, agent: hsa_agent_t, attribute: u32) -> String {
        let value = self.agent_info(agent, attribute).unwrap_or_default();
        let text = CStr::from_bytes_until_nul(value.as_bytes()).unwrap_or_default();
        text.to_string_lossy().into_owned()
    }

    fn agent_info(&self, agent: hsa_agent_t, attribute: u32) -> Option<[u64; 9]> {
        let get_info = self.table.get(core_slot!(hsa_agent_get_info_fn))?;
        let mut value = [0u64; 9];
        // SAFETY: none of the attributes asked for in this file is longer than 64 bytes.
        check(unsafe { get_info(agent, attribute, value.as_mut_ptr().cast()) }).ok()?;
        Some(value)
    }
}
