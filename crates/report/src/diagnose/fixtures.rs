//! Code, waves, queues and buffers for unit tests.

use std::ops::Range;
use std::rc::Rc;

use rocr_debug_emulate::program::{Code, Disassembled};
use rocr_debug_snapshot::isa::Isa;
use rocr_debug_snapshot::{Allocation, HostEvent, Queue};

use crate::answers::Answers;
use crate::code::{Depth, LoadedCode};
use crate::fake_process::FakeProcess;
use crate::process_memory::ProcessMemory;
use crate::wave::{Reasons, Wave};

pub fn memory_and_code(process: &FakeProcess) -> (Rc<ProcessMemory<'_>>, LoadedCode<'_>) {
    let memory = Rc::new(ProcessMemory::live(process));
    let code = LoadedCode::new(
        &[],
        process,
        &memory,
        &Rc::default(),
        Answers::default(),
        Depth::Memory,
    );
    (memory, code)
}

/// One function at an address. Every instruction takes four bytes.
pub struct Assembly(pub u64, pub &'static [&'static str]);

impl Code for Assembly {
    fn function_range(&self, pc: u64) -> Option<Range<u64>> {
        Some(self.0..self.0 + 4 * self.1.len() as u64).filter(|range| range.contains(&pc))
    }

    fn disassemble(&self, range: Range<u64>) -> Option<Vec<Disassembled>> {
        let listed = range.step_by(4).zip(self.1);
        Some(
            listed
                .map(|(address, &text)| Disassembled {
                    address,
                    size: 4,
                    text: Some(text.into()),
                })
                .collect(),
        )
    }
}

pub fn gfx908() -> &'static Isa {
    Isa::named("gfx908").unwrap()
}

/// A running wave of the first packet of the first queue.
pub fn wave() -> Wave<'static> {
    Wave {
        id: 1,
        isa: gfx908(),
        gpu: 0,
        queue: Some(0),
        xcc: 0,
        lanes: 64,
        pc: 0,
        trap_pc: None,
        reasons: Reasons::empty(),
        halted: false,
        exec: u64::MAX,
        packet_index: Some(0),
        packet_inferred: false,
        workgroup: None,
        wave_in_group: None,
        leader: None,
        scratch: None,
        registers: None,
        arrival: None,
    }
}

/// The words of a dispatch packet with blocks of 64 threads.
pub fn launch(threads: u32, kernel_object: u64, kernargs: u64) -> [u64; 8] {
    let sizes = 1 | u64::from(threads) << 32;
    [
        2 | 1 << 16 | 64 << 32 | 1 << 48,
        sizes,
        1 | 1 << 32,
        0,
        kernel_object,
        kernargs,
        0,
        0,
    ]
}

/// A queue of the first GPU, all of whose packets are pending.
pub fn queue(id: u64, packets: &[[u64; 8]]) -> Queue {
    let mut queue = Queue {
        id,
        gpu: Some(0),
        ..Queue::default()
    };
    let words = packets.as_flattened().iter();
    queue.state.ring.bytes = words.flat_map(|word| word.to_le_bytes()).collect();
    queue.state.write_index = packets.len() as u64;
    queue
}

/// A live buffer of the first GPU.
pub fn buffer(address: u64, size: u64) -> Allocation {
    Allocation {
        address,
        size,
        gpu: Some(0),
        accessible_by: 1,
        ..Allocation::default()
    }
}

pub fn freed_at(time_ns: u64, buffer: Allocation) -> Allocation {
    Allocation {
        freed: Some(HostEvent {
            time_ns,
            ..HostEvent::default()
        }),
        ..buffer
    }
}
