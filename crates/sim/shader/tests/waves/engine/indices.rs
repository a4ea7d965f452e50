//! Index arithmetic as clang compiles it, run by the engine's table alone and checked by the CPU.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use fastrand::Rng;
use rocr_debug_emulate::instruction::{Dialect, Flow, Instruction, Op, Place, Reg, Source};
use rocr_sim_shader::{Disassembler, Release};

use crate::machine::{CLANG, assemble, target};

/// An expression in C, and what it gives for two numbers, if that is defined.
type Case = (&'static str, fn(u64, u64) -> Option<u64>);

macro_rules! division {
    ($($c:literal $rust:ty),*) => {[$(
        (concat!("(", $c, ")a / (", $c, ")b"), |a, b| Some((a as $rust).checked_div(b as $rust)? as u64)),
        (concat!("(", $c, ")a % (", $c, ")b"), |a, b| Some((a as $rust).checked_rem(b as $rust)? as u64)),
        (concat!("(", $c, ")a / 7"), |a, _| Some((a as $rust / 7) as u64)),
    )*]};
}

const DIVISIONS: [Case; 21] = division!(
    "unsigned char" u8, "unsigned short" u16, "short" i16, "unsigned" u32, "int" i32,
    "unsigned long" u64, "long" i64
);

const FLOATS: [Case; 6] = [
    ("(int)((short)a * 0.3f)", |a, _| {
        Some((f32::from(a as i16) * 0.3) as i32 as u64)
    }),
    ("(long)((int)a * 1e3f)", |a, _| {
        Some((a as i32 as f32 * 1e3) as i64 as u64)
    }),
    (
        "(long)__builtin_floorf((short)a / ((char)b + 0.5f))",
        |a, b| Some((f32::from(a as i16) / (f32::from(b as i8) + 0.5)).floor() as i64 as u64),
    ),
    ("(long)((long)a / ((unsigned)b + 2.5))", |a, b| {
        Some((a as i64 as f64 / (f64::from(b as u32) + 2.5)) as i64 as u64)
    }),
    ("(int)__builtin_roundf((short)a * 0.25f)", |a, _| {
        Some((f32::from(a as i16) * 0.25).round() as i32 as u64)
    }),
    (
        "(int)(__builtin_fminf(__builtin_fmaxf((char)a * 0.01f, 0), 1) * 255)",
        |a, _| Some(((f32::from(a as i8) * 0.01).clamp(0.0, 1.0) * 255.0) as u64),
    ),
];

/// The registers of a wave's only active lane, as far as they are known.
struct Thread(HashMap<Reg, u32>);

impl Thread {
    fn place(&self, place: Place) -> Option<u64> {
        let word = |register| self.0.get(&register).copied().map(u64::from);
        match place {
            Place::Word(first) => word(first),
            Place::Pair(first) => Some(word(first)? | word(first.plus(1))? << 32),
            Place::Mask(first) => Some(word(first)? & 1),
        }
    }

    fn source(&self, source: Source) -> Option<u64> {
        match source {
            Source::Place(place) => self.place(place),
            Source::Modified(place, modifier) => Some(modifier.apply(self.place(place)?)),
            Source::Constant(value) => Some(value),
            Source::Unknown => None,
        }
    }

    fn set(&mut self, first: Reg, count: u32, value: Option<u64>) {
        for number in 0..count {
            match value {
                Some(value) => self
                    .0
                    .insert(first.plus(number as u16), (value >> (32 * number)) as u32),
                None => self.0.remove(&first.plus(number as u16)),
            };
        }
    }

    fn execute(&mut self, instruction: &Instruction, dialect: Dialect) {
        let before = Self(self.0.clone());
        let is_active = before.place(Place::Mask(Reg::EXEC)) == Some(1);
        for assign in &instruction.assigns {
            let state = if let Op::NonZero = assign.op {
                &*self
            } else {
                &before
            };
            let value = match (assign.op, assign.from.map(|from| state.source(from))) {
                (Op::ReadFirstLane, [a, ..]) => a,
                (op, [Some(a), Some(b), Some(c)]) => op.apply(0, [a, b, c]),
                _ => None,
            };
            match assign.to {
                Place::Word(first) | Place::Pair(first) if first.is_vector() && !is_active => {}
                Place::Word(first) => self.set(first, 1, value),
                Place::Pair(first) => self.set(first, 2, value),
                Place::Mask(first) => self.set(
                    first,
                    dialect.lanes / 32,
                    if is_active { value } else { Some(0) },
                ),
            }
        }
    }

    /// What the function at `pc` returns for two numbers.
    fn call(
        code: &HashMap<u64, Instruction>,
        dialect: Dialect,
        mut pc: u64,
        [a, b]: [u64; 2],
    ) -> Option<u64> {
        // The other half of a register is read whenever one half is written.
        let mut thread = Self(
            (0..64)
                .flat_map(|n| [(Reg(n), 7), (Reg::V0.plus(n), 7)])
                .collect(),
        );
        thread.set(Reg::EXEC, 2, Some(1));
        thread.set(Reg::V0, 2, Some(a));
        thread.set(Reg::V0.plus(2), 2, Some(b));
        loop {
            let instruction = &code[&pc];
            thread.execute(instruction, dialect);
            pc = match instruction.flow {
                Flow::Next => instruction.next,
                Flow::Branch {
                    condition: Some(test),
                    ..
                } if (thread.place(test.place)? != 0) != test.taken_if_set => instruction.next,
                Flow::Branch { target, .. } => target,
                Flow::Jump(Reg::RETURN_ADDRESS) => return thread.place(Place::Pair(Reg::V0)),
                _ => return None,
            };
        }
    }
}

/// The machine code of a function for each expression, each after an `s_endpgm`.
fn compile(isa: &str, expressions: &[String]) -> Vec<u8> {
    let mut source = "typedef unsigned long N;
        #define FIRST(x) (N)(unsigned)__builtin_amdgcn_readfirstlane((unsigned)(x))
        #define UNIFORM(x) (x = FIRST(x >> 32) << 32 | FIRST(x))\n"
        .to_owned();
    for (number, expression) in expressions.iter().enumerate() {
        source += &format!("N f{number}(N a, N b) {{ return {expression}; }}\n");
    }
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("indices.c");
    fs::write(&path, source).unwrap();
    let output = Command::new(CLANG.path())
        .args([
            "--target=amdgcn-amd-amdhsa",
            "-nogpulib",
            "-O2",
            "-S",
            "-o-",
        ])
        .args(["-fsigned-char", &format!("-mcpu={isa}")])
        .arg(path)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let listing = String::from_utf8(output.stdout).unwrap();
    let lines = listing.lines().filter_map(|line| match line {
        _ if line.starts_with('f') => Some("s_endpgm"),
        _ => ["\tv_", "\ts_", ".LBB"]
            .iter()
            .any(|start| line.starts_with(start))
            .then_some(line),
    });
    assemble(isa, &lines.collect::<Vec<_>>().join("\n"))
}

#[test]
fn the_engine_follows_division_and_floating_point() {
    let cases: Vec<_> = DIVISIONS.iter().chain(&FLOATS).collect();
    // Numbers that all lanes share are worked on by other instructions.
    let forms = ["", "UNIFORM(a), UNIFORM(b), "];
    let expressions = cases
        .iter()
        .flat_map(|case| forms.map(|form| format!("{form}{}", case.0)));
    let expressions: Vec<_> = expressions.collect();
    let mut random = Rng::with_seed(1);
    for (isa, lanes) in [
        ("gfx900", 64),
        ("gfx942", 64),
        ("gfx1030", 32),
        ("gfx1100", 32),
        ("gfx1201", 32),
    ] {
        let dialect = Dialect {
            lanes,
            rdna: lanes == 32,
        };
        let mut disassembler =
            Disassembler::new(Release::Llvm19, target(isa), lanes as usize).unwrap();
        let bytes = compile(isa, &expressions);
        let (mut code, mut entries, mut pc) = (HashMap::new(), Vec::new(), 0);
        while let Some((text, size)) = disassembler.disassemble(&bytes[pc as usize..]) {
            let instruction = Instruction::lower(pc, size as u32, &text, dialect);
            pc = instruction.next;
            entries.extend((text == "s_endpgm").then_some(pc));
            code.insert(instruction.address, instruction);
        }
        assert_eq!(entries.len(), expressions.len());
        for (number, (&entry, expression)) in entries.iter().zip(&expressions).enumerate() {
            for _ in 0..20 {
                let [a, b] = [(); 2].map(|()| (random.i64(..) >> random.u8(..60)) as u64);
                if let Some(expected) = cases[number / forms.len()].1(a, b) {
                    let result = Thread::call(&code, dialect, entry, [a, b]);
                    assert_eq!(
                        result,
                        Some(expected),
                        "{isa}: {expression} of {a:#x} and {b:#x}"
                    );
                }
            }
        }
    }
}
