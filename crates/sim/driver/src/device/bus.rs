//! What a queue's engine and its waves can reach during their turn.

use rocr_sim_machine::{Gpu, Machine, Unknowns};
use rocr_sim_shader::{self as shader, TrapSetup};

use crate::abi::{CreateQueue, RuntimeInfo};
use crate::address_space::{Access, AddressSpace, PageFault};
use crate::events::Events;
use crate::session::Controls;

/// Offsets in `amd_signal_t`.
pub mod signal {
    pub const VALUE: u64 = 8;
    pub const MAILBOX: u64 = 16;
    pub const EVENT_ID: u64 = 24;
    pub const START_TIME: u64 = 32;
    pub const END_TIME: u64 = 40;
}

/// What the device tells the driver once the turn is over.
pub enum Interrupt {
    Wave {
        m0: u32,
        is_privileged: bool,
    },
    BadPacket {
        doorbell_id: u32,
        exception: u64,
    },
    PageFault(PageFault),
    Hang,
    /// One of the program's own dispatches is running.
    Dispatch,
}

pub struct Bus<'a> {
    pub machine: &'a Machine,
    pub unknowns: &'a Unknowns,
    pub gpu: &'a Gpu,
    pub memory: &'a AddressSpace,
    pub events: &'a Events,
    pub runtime: &'a RuntimeInfo,
    pub queue: &'a CreateQueue,
    pub doorbell_id: u32,
    pub trap_setup: TrapSetup,
    pub controls: Option<Controls>,
    pub interrupts: &'a mut Vec<Interrupt>,
}

impl Bus<'_> {
    pub fn report(&mut self, fault: PageFault) {
        self.interrupts.push(Interrupt::PageFault(fault));
    }

    /// Changes a signal's value, and wakes whoever waits on its event.
    pub fn change_signal(&self, signal: u64, change: impl FnMut(u64) -> u64) -> Access {
        // The host may destroy the signal as soon as it sees the new value.
        let mailbox: u64 = self.memory.load(signal.wrapping_add(signal::MAILBOX))?;
        let event_id: u32 = self.memory.load(signal + signal::EVENT_ID)?;
        self.memory.update(signal + signal::VALUE, 8, change)?;
        if mailbox != 0 {
            self.memory.store(mailbox, u64::from(event_id))?;
            self.events.interrupt(event_id);
        }
        Ok(())
    }
}

impl shader::Device for Bus<'_> {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), shader::PageFault> {
        super::touched::note(self, address, bytes.len());
        self.memory
            .read(address, bytes)
            .map_err(|_| shader::PageFault)
    }

    fn fetch(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), shader::PageFault> {
        match self.memory.mapping(address) {
            Some((_, permissions)) if permissions.executable => self.read(address, bytes),
            _ => Err(shader::PageFault),
        }
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), shader::PageFault> {
        super::touched::note(self, address, bytes.len());
        self.memory
            .write(address, bytes)
            .map_err(|_| shader::PageFault)
    }

    fn atomic(
        &mut self,
        address: u64,
        size: usize,
        update: &dyn Fn(u64) -> u64,
    ) -> Result<u64, shader::PageFault> {
        super::touched::note(self, address, size);
        let mapping = self
            .memory
            .mapping(address)
            .filter(|_| self.machine.no_pcie_atomics);
        let is_lost = mapping.is_some_and(|(_, permissions)| !permissions.is_vram);
        self.memory
            .update(address, size, |old| if is_lost { old } else { update(old) })
            .map_err(|_| shader::PageFault)
    }

    fn page_fault(&mut self, address: u64, access: shader::Access) {
        let is_present = self.memory.mapping(address).is_some();
        self.report(PageFault {
            address,
            is_write: access == shader::Access::Write,
            is_present,
        });
    }

    fn interrupt(&mut self, m0: u32, is_privileged: bool) {
        self.interrupts.push(Interrupt::Wave { m0, is_privileged });
    }

    fn doorbell_id(&self) -> u32 {
        self.doorbell_id
    }

    fn clock(&self) -> u64 {
        super::clock()
    }

    fn trap_setup(&self) -> TrapSetup {
        self.trap_setup
    }
}
