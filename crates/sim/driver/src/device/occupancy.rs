//! Where workgroups fit. Each queue sees the whole GPU, as if queues took turns on it.

use rocr_sim_machine::Gpu;
use rocr_sim_shader::Kernel;

/// Wave slots, VGPR bytes, SGPR slots and LDS bytes.
#[derive(Clone, Copy)]
pub struct Resources([u32; 4]);

impl Resources {
    /// What a compute unit has, or on RDNA a pair of them, since a workgroup may span the pair.
    pub fn of_unit(gpu: &Gpu) -> Self {
        const SGPRS_PER_SIMD: u32 = 800;
        let model = gpu.model;
        let simds = model.simds_per_unit();
        let waves = simds * model.waves_per_simd();
        let (units, sgprs) = if model.is_rdna() {
            (2, waves * 128)
        } else {
            (1, simds * SGPRS_PER_SIMD)
        };
        Self([waves, model.vgpr_bytes(), sgprs, model.lds_bytes()].map(|amount| amount * units))
    }

    pub fn of_workgroup(kernel: &Kernel, waves: u32, lds_bytes: u32) -> Self {
        let vgpr_bytes = ((kernel.vgprs + kernel.agprs) * kernel.lanes * 4) as u32;
        Self([
            waves,
            waves * vgpr_bytes,
            waves * kernel.sgprs as u32,
            lds_bytes,
        ])
    }

    pub fn covers(&self, need: &Self) -> bool {
        self.0.iter().zip(need.0).all(|(&have, need)| have >= need)
    }

    fn waves(&self) -> usize {
        self.0[0] as usize
    }
}

/// What a resident workgroup holds.
pub struct Placement {
    pub xcc: u32,
    pub engine: u32,
    /// Its unit, counted within the engine.
    pub unit: u32,
    /// One wave slot of the unit for each wave.
    pub wave_slots: Vec<u32>,
    /// One slot of the engine's scratch for each wave; none without scratch.
    pub scratch_slots: Vec<u32>,
    unit_index: usize,
    held: Resources,
}

/// Numbered slots, of which the lowest free ones are taken.
#[derive(Clone, Default)]
struct Slots(Vec<bool>);

impl Slots {
    fn find(&self, count: usize, limit: u32) -> Option<Vec<u32>> {
        let is_free = |&slot: &u32| self.0.get(slot as usize) != Some(&true);
        let free: Vec<u32> = (0..limit).filter(is_free).take(count).collect();
        (free.len() == count).then_some(free)
    }

    fn mark(&mut self, slots: &[u32], is_taken: bool) {
        for &slot in slots {
            self.0.resize(self.0.len().max(slot as usize + 1), false);
            self.0[slot as usize] = is_taken;
        }
    }
}

pub struct Occupancy {
    engines: u32,
    units_per_xcc: u32,
    /// What each unit has left, and its wave slots.
    units: Vec<(Resources, Slots)>,
    /// For each engine of each XCC.
    scratch: Vec<Slots>,
    /// For each XCC, the unit to try first.
    next_unit: Vec<u32>,
}

impl Occupancy {
    pub fn new(gpu: &Gpu) -> Self {
        let shape = gpu.shape;
        let units_per_xcc = shape.compute_units / if gpu.model.is_rdna() { 2 } else { 1 };
        Self {
            engines: shape.engines,
            units_per_xcc,
            units: vec![
                (Resources::of_unit(gpu), Slots::default());
                (shape.xccs * units_per_xcc) as usize
            ],
            scratch: vec![Slots::default(); (shape.xccs * shape.engines) as usize],
            next_unit: vec![0; shape.xccs as usize],
        }
    }

    /// `scratch_slots` is how many each engine has, if the workgroup needs scratch.
    pub fn place(
        &mut self,
        xcc: u32,
        need: Resources,
        scratch_slots: Option<u32>,
    ) -> Option<Placement> {
        let first = self.next_unit[xcc as usize];
        let mut units = (first..first + self.units_per_xcc).map(|unit| unit % self.units_per_xcc);
        let placement = units.find_map(|unit| self.try_unit(xcc, unit, need, scratch_slots))?;
        self.next_unit[xcc as usize] = placement.unit * self.engines + placement.engine + 1;
        self.mark(&placement, true);
        Some(placement)
    }

    pub fn release(&mut self, placement: &Placement) {
        self.mark(placement, false);
    }

    fn try_unit(
        &self,
        xcc: u32,
        unit: u32,
        need: Resources,
        scratch_slots: Option<u32>,
    ) -> Option<Placement> {
        let unit_index = (xcc * self.units_per_xcc + unit) as usize;
        let (left, wave_slots) = &self.units[unit_index];
        if !left.covers(&need) {
            return None;
        }
        let engine = unit % self.engines;
        let scratch_slots = match scratch_slots {
            Some(limit) => {
                self.scratch[(xcc * self.engines + engine) as usize].find(need.waves(), limit)?
            }
            None => Vec::new(),
        };
        Some(Placement {
            xcc,
            engine,
            unit: unit / self.engines,
            wave_slots: wave_slots.find(need.waves(), u32::MAX)?,
            scratch_slots,
            unit_index,
            held: need,
        })
    }

    fn mark(&mut self, placement: &Placement, is_taken: bool) {
        let (left, wave_slots) = &mut self.units[placement.unit_index];
        for (left, held) in left.0.iter_mut().zip(placement.held.0) {
            *left = if is_taken { *left - held } else { *left + held };
        }
        wave_slots.mark(&placement.wave_slots, is_taken);
        let engine = placement.xcc * self.engines + placement.engine;
        self.scratch[engine as usize].mark(&placement.scratch_slots, is_taken);
    }
}
