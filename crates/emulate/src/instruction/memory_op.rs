//! Memory instructions: what they access, and which operands make the address.

use super::operand::{Operand, Syntax};
use super::{Dialect, Reg, Source};

/// What an instruction does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A load.
    Read,
    /// A store.
    Write,
    /// A read-modify-write.
    Atomic,
}

/// The counter that a wave waits on for an access to finish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// Vector loads; before gfx10, stores too.
    Load,
    /// Vector stores, from gfx10.
    Store,
    /// Scalar loads.
    Scalar,
    /// Shared memory.
    Shared,
}

impl Counter {
    /// How many there are.
    pub const COUNT: usize = 4;
}

/// How an address is made from the [`MemoryOp::parts`] and the offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    /// Their sum, which may lie in an aperture.
    Flat,
    /// Their sum.
    Global,
    /// Their sum, rounded down to a word.
    Scalar,
    /// Their sum is an offset in the thread's stack.
    Scratch,
    /// Their sum is an offset in the block's shared memory.
    Shared,
    /// Through the descriptor in four registers; the parts are offset, scalar offset and index.
    Buffer(Reg),
}

/// One instruction's access.
#[derive(Clone, Debug)]
pub struct MemoryOp {
    /// Whether it loads, stores or does both.
    pub access: Access,
    /// Bytes for each lane.
    pub size: u32,
    /// How the address is made.
    pub addressing: Addressing,
    /// The register operands of the address.
    pub parts: [Source; 3],
    /// The immediate offset.
    pub offset: i64,
    /// The first register of what it stores.
    pub data: Option<Reg>,
    /// For an access to two places of shared memory: the bytes from the first to the second, and
    /// the first register stored there. Each place has [`Self::size`] bytes.
    pub second: Option<(i64, Option<Reg>)>,
    /// The registers that it loads, and how many.
    pub result: Option<(Reg, u16)>,
    /// Whether a byte or short that it loads is sign-extended.
    pub signed: bool,
    /// Whether registers and memory hold the same bytes; not so for half-register and format loads.
    pub plain: bool,
    /// Whether it is an atomic that does not change memory when repeated: an exchange, for one.
    pub idempotent: bool,
    /// What a wave waits on for it.
    pub counter: Counter,
}

impl MemoryOp {
    /// The access of an instruction that has one.
    pub(super) fn parse(syntax: &Syntax, dialect: Dialect) -> Option<Self> {
        let (class, operation) = syntax.name.split_once('_')?;
        if !matches!(class, "global" | "flat" | "scratch" | "buffer" | "s" | "ds") {
            return None;
        }
        let scalar_buffer = class == "s" && operation.starts_with("buffer_");
        let operation = operation.strip_prefix("buffer_").unwrap_or(operation);
        let access = match operation.split_once('_')?.0 {
            "load" | "read" | "read2" | "read2st64" => Access::Read,
            "store" | "write" | "write2" | "write2st64" => Access::Write,
            "atomic" => Access::Atomic,
            "cmpst" | "cmpstore" | "wrxchg" | "storexchg" if class == "ds" => Access::Atomic,
            "add" | "sub" | "inc" | "dec" | "min" | "max" | "and" | "or" | "xor"
                if class == "ds" && !operation.contains("_gs_") =>
            {
                Access::Atomic
            }
            _ => return None,
        };
        let to_shared = syntax.has("lds") || operation.contains("_lds");
        let returns = match access {
            Access::Read => !to_shared,
            Access::Write => false,
            Access::Atomic => {
                let policy = syntax.setting("th").unwrap_or_default();
                operation.contains("_rtn")
                    || syntax.has("glc")
                    || syntax.has("sc0")
                    || policy.ends_with("RETURN")
            }
        };
        let mut memory = Self {
            access,
            size: size(operation),
            addressing: Addressing::Flat,
            parts: [Source::ZERO; 3],
            offset: syntax.offset(),
            data: None,
            second: None,
            result: syntax.operand(0).registers().filter(|_| returns),
            signed: ["sbyte", "sshort", "_i8", "_i16"]
                .iter()
                .any(|name| operation.contains(name)),
            plain: !["d16", "format", "_tr"]
                .iter()
                .any(|name| operation.contains(name)),
            idempotent: ["swap", "cmpst", "xchg", "_or", "_and", "max", "min"]
                .iter()
                .any(|name| operation.contains(name)),
            counter: if dialect.rdna && !returns && !to_shared {
                Counter::Store
            } else {
                Counter::Load
            },
        };
        match class {
            "s" => memory.scalar_address(syntax, scalar_buffer),
            "buffer" => memory.buffer_address(syntax, to_shared),
            _ => memory.vector_address(syntax, class),
        }
        let is_double = ["read2", "write2", "2addr"]
            .iter()
            .any(|name| operation.contains(name));
        if operation.contains("addtid") || is_double && access == Access::Atomic {
            memory.parts[0] = Source::Unknown;
        } else if is_double {
            memory.two_places(syntax, operation.contains("64_"));
        }
        Some(memory)
    }

    /// The bytes from its address to the `word`th word that it moves.
    pub fn distance(&self, word: u32) -> i64 {
        match (self.second, word.checked_sub(self.size.div_ceil(4))) {
            (Some((distance, _)), Some(word)) => distance + 4 * i64::from(word),
            _ => 4 * i64::from(word),
        }
    }

    /// The registers that it stores, word by word.
    pub fn stored(&self) -> impl Iterator<Item = Reg> {
        let words = self.size.div_ceil(4) as u16;
        let firsts = self.data.into_iter().chain(self.second.and_then(|it| it.1));
        firsts.flat_map(move |first| (0..words).map(move |n| first.plus(n)))
    }

    /// Its two offsets count elements, or rows of 64 of them.
    fn two_places(&mut self, syntax: &Syntax, in_rows: bool) {
        let unit = i64::from(self.size) * if in_rows { 64 } else { 1 };
        let [first, second] = ["offset0", "offset1"].map(|key| {
            let count = syntax.setting(key).and_then(|text| text.parse::<u8>().ok());
            unit * i64::from(count.unwrap_or(0))
        });
        let data = self.data.and(syntax.operand(2).registers());
        (self.offset, self.second) = (first, Some((second - first, data.map(|it| it.0))));
    }

    /// `data, base, offset`.
    fn scalar_address(&mut self, syntax: &Syntax, through_descriptor: bool) {
        self.addressing = Addressing::Scalar;
        self.counter = Counter::Scalar;
        self.parts[0] = if through_descriptor {
            Source::Unknown
        } else {
            syntax.operand(1).pair()
        };
        match syntax.operand(2) {
            Operand::Integer(offset) => self.offset = self.offset.wrapping_add(offset),
            register => self.parts[1] = register.word(),
        }
        if let (true, Some((descriptor, 4))) = (through_descriptor, syntax.operand(1).registers()) {
            self.addressing = Addressing::Buffer(descriptor);
            self.parts[0] = Source::ZERO;
        }
    }

    /// `data, index and offset, descriptor, scalar offset`.
    fn buffer_address(&mut self, syntax: &Syntax, to_shared: bool) {
        let first = if to_shared {
            syntax.len().saturating_sub(3)
        } else {
            1
        };
        let Some((descriptor, 4)) = syntax.operand(first + 1).registers() else {
            self.parts[0] = Source::Unknown;
            return;
        };
        self.addressing = Addressing::Buffer(descriptor);
        self.data = syntax
            .operand(0)
            .registers()
            .filter(|_| self.access != Access::Read)
            .map(|data| data.0);
        let vector = syntax.operand(first);
        let (offset, index) = match (syntax.has("offen"), syntax.has("idxen")) {
            (true, true) => (vector.half(1), vector.half(0)),
            (true, false) => (vector.word(), Source::ZERO),
            (false, true) => (Source::ZERO, vector.word()),
            (false, false) => (Source::ZERO, Source::ZERO),
        };
        self.parts = [offset, syntax.operand(first + 2).word(), index];
    }

    /// `[result,] address, [data,] [scalar base]`.
    fn vector_address(&mut self, syntax: &Syntax, class: &str) {
        let first = usize::from(self.result.is_some());
        let has_data = self.access != Access::Read;
        self.data = syntax
            .operand(first + 1)
            .registers()
            .filter(|_| has_data)
            .map(|data| data.0);
        let vector = syntax.operand(first);
        let scalar = syntax.operand(first + 1 + usize::from(has_data));
        (self.addressing, self.parts[0], self.parts[1]) = match (class, scalar) {
            ("flat", _) => (Addressing::Flat, vector.pair(), Source::ZERO),
            ("global", Operand::Absent) => (Addressing::Global, vector.pair(), Source::ZERO),
            ("global", _) => (Addressing::Global, scalar.pair(), vector.word()),
            ("scratch", _) => (Addressing::Scratch, vector.word(), scalar.word()),
            _ => {
                self.counter = Counter::Shared;
                (Addressing::Shared, vector.word(), Source::ZERO)
            }
        };
    }
}

/// The register that a load makes of a word, or of a byte or a short, of memory.
pub fn extended(value: u64, size: u32, signed: bool) -> u64 {
    let unused = 32 - 8 * size.min(4);
    let top = (value as u32) << unused;
    u64::from(match signed {
        true => (top as i32 >> unused) as u32,
        false => top >> unused,
    })
}

/// The bytes that an operation such as `load_dwordx2` or `atomic_add_u64` moves.
fn size(operation: &str) -> u32 {
    if operation.contains("pk_") {
        return 4;
    }
    let of_part = |part: &str| match part {
        "byte" | "ubyte" | "sbyte" => Some(1),
        "short" | "ushort" | "sshort" => Some(2),
        "x2" => Some(8),
        _ => match part.strip_prefix("dwordx") {
            Some(words) => words.parse::<u8>().ok().map(|words| u32::from(words) * 4),
            None => part
                .strip_prefix(['b', 'u', 'i', 'f'])?
                .parse::<u16>()
                .ok()
                .map(|bits| u32::from(bits) / 8),
        },
    };
    operation
        .rsplit('_')
        .find_map(of_part)
        .unwrap_or(4)
        .clamp(1, 64)
}
