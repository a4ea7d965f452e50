//! The least device that a wave can run on, and an assembler for its code.

use std::collections::BTreeMap;
use std::fs;
use std::sync::LazyLock;

use rocr_debug_bundle::ImageAttributes;
use rocr_debug_bundle::build::Clang;
use rocr_sim_shader::{
    Access, Device, Error, PageFault, Shader, Stop, Target, TrapSetup, Unknowns, Wave,
};

pub const DOORBELL: u32 = 0x155;
pub static CLANG: LazyLock<Clang> = LazyLock::new(|| Clang::find(&["gfx942", "gfx1201"]).unwrap());

/// The machine code of `source`.
pub fn assemble(isa: &str, source: &str) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("code.s");
    fs::write(&path, source).unwrap();
    let image = ImageAttributes {
        source: String::new(),
        processor: isa.replace("gfx950", "gfx942"),
        defines: Vec::new(),
        isas: Vec::new(),
    };
    CLANG
        .assemble(&path, &image)
        .unwrap_or_else(|error| panic!("{error}"))
}

pub fn target(isa: &str) -> Target {
    Target::from_name(isa).unwrap()
}

/// A shader with these readings of the unknowns.
pub fn shader(isa: &str, switches: &[(&str, &str)]) -> Shader {
    let mut unknowns = Unknowns::default();
    for (switch, reading) in switches {
        assert!(unknowns.set(switch, reading));
    }
    Shader::new(target(isa), unknowns)
}

#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// What is mapped, by address.
    pub memory: BTreeMap<u64, Vec<u8>>,
    pub setup: TrapSetup,
    pub faults: Vec<(u64, Access)>,
    pub interrupts: Vec<u32>,
}

impl Machine {
    /// Maps whole pages that begin with `bytes`.
    pub fn map(&mut self, address: u64, bytes: &[u8]) {
        let mut pages = bytes.to_vec();
        pages.resize(bytes.len().max(1).next_multiple_of(4096), 0);
        self.memory.insert(address, pages);
    }

    pub fn run(&mut self, shader: &mut Shader, wave: &mut Wave) -> Result<Stop, Error> {
        shader.run(wave, &mut [0; 1024], self, u32::MAX)
    }

    fn bytes(&mut self, address: u64, size: usize) -> Result<&mut [u8], PageFault> {
        let (start, bytes) = self
            .memory
            .range_mut(..=address)
            .next_back()
            .ok_or(PageFault)?;
        let offset = (address - start) as usize;
        bytes.get_mut(offset..offset + size).ok_or(PageFault)
    }
}

impl Device for Machine {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), PageFault> {
        bytes.copy_from_slice(self.bytes(address, bytes.len())?);
        Ok(())
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), PageFault> {
        self.bytes(address, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    fn atomic(
        &mut self,
        address: u64,
        size: usize,
        update: &dyn Fn(u64) -> u64,
    ) -> Result<u64, PageFault> {
        let mut old = [0; 8];
        self.read(address, &mut old[..size])?;
        let old = u64::from_le_bytes(old);
        self.write(address, &update(old).to_le_bytes()[..size])?;
        Ok(old)
    }

    fn page_fault(&mut self, address: u64, access: Access) {
        self.faults.push((address, access));
    }

    fn interrupt(&mut self, m0: u32, _privileged: bool) {
        self.interrupts.push(m0);
    }

    fn doorbell_id(&self) -> u32 {
        DOORBELL
    }

    fn clock(&self) -> u64 {
        0x12_3456_789a
    }

    fn trap_setup(&self) -> TrapSetup {
        self.setup
    }
}
