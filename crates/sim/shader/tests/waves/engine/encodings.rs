//! Every ALU opcode of a family, with random operands and modifiers. Many are not legal.

use fastrand::Rng;
use rocr_sim_shader::Family;

const LITERAL: u32 = 255;
const SDWA: u32 = 0xf9;
const DPP: u32 = 0xfa;

pub struct Encoder<'a> {
    pub family: Family,
    pub random: &'a mut Rng,
}

impl Encoder<'_> {
    /// The first two words of one instance of each opcode in each of its formats. The second is
    /// absent where a literal would go.
    pub fn one_of_each(&mut self) -> Vec<(u32, Option<u32>)> {
        let rdna = self.family.is_rdna();
        let mut all = Vec::new();
        for opcode in 0..256 {
            let [to, a, b] = [self.register(), self.scalar(), self.scalar()];
            // LLVM 22 crashes on a barrier with a literal.
            if a != LITERAL || !(0x4e..0x58).contains(&opcode) {
                all.push((0x17d << 23 | to << 16 | opcode << 8 | a, None));
            }
            if opcode < 128 {
                all.push((0x17e << 23 | opcode << 16 | b << 8 | a, None));
            }
            if opcode < 96 {
                all.push((2 << 30 | opcode << 23 | to << 16 | b << 8 | a, None));
            }
            if opcode < 29 {
                let immediate = super::values::word(self.random) & 0xffff;
                all.push((0xb << 28 | opcode << 23 | to << 16 | immediate, None));
            }
            let [to, b] = [self.half(), self.half()];
            all.push(self.short(0x3f << 25 | to << 17 | opcode << 9));
            all.push(self.short(0x3e << 25 | opcode << 17 | b << 9));
            all.push(self.short((opcode % 62) << 25 | to << 17 | b << 9));
        }
        for opcode in 0..1024 {
            all.push(self.long(if rdna { 0x35 } else { 0x34 } << 26 | opcode << 16));
        }
        for opcode in 0..64 {
            let (first, second) = self.long(if rdna { 0x198 } else { 0x1a7 } << 23 | opcode << 16);
            all.push((first, second.map(|it| it | self.random.u32(..4) << 27)));
        }
        if self.family >= Family::Gfx11 {
            all.extend((0..512).map(|opcodes| self.dual(opcodes)));
        }
        let permute = if rdna { 0xb3 << 18 } else { 63 << 17 };
        let registers = self.register() << 24 | self.register() << 8 | self.register();
        all.push((0x36 << 26 | permute | self.rarely(16), Some(registers)));
        // LLVM 22 crashes on some operands of gfx950's scaled matrix products.
        all.retain(|(first, _)| !(0xd3ac..=0xd3ae).contains(&(first >> 16)));
        all
    }

    /// Mostly zero.
    fn rarely(&mut self, bits: u32) -> u32 {
        self.random.u32(..1 << bits) * u32::from(self.random.u8(..6) == 0)
    }

    /// One of a few, so that operands often coincide. Pairs must be even.
    fn register(&mut self) -> u32 {
        2 * self.random.u32(..4) + self.rarely(1)
    }

    /// From gfx11, the top bit chooses the high half.
    fn half(&mut self) -> u32 {
        self.register() | (self.rarely(1) * u32::from(self.family >= Family::Gfx11)) << 7
    }

    fn scalar(&mut self) -> u32 {
        match self.random.u8(..12) {
            0 => self.random.u32(128..=208),
            1 => self.random.u32(240..=248),
            2 => LITERAL,
            3 => [106, 126, 128, 193][self.random.usize(..4)],
            _ => self.register(),
        }
    }

    fn source(&mut self) -> u32 {
        match self.random.u8(..3) {
            0 => self.scalar(),
            _ => 256 + self.register(),
        }
    }

    /// VOP1, VOP2 or VOPC.
    fn short(&mut self, first: u32) -> (u32, Option<u32>) {
        match self.random.u8(..8) {
            0 => (first | DPP, Some(0xff00_1b00 | self.register())),
            1..4 if self.family < Family::Gfx11 => {
                let mut selection =
                    || self.random.u32(..7) | self.rarely(1) << 3 | self.rarely(2) << 4;
                let second = match first >> 25 {
                    0x3f => selection() << 16,
                    _ => selection() << 16 | selection() << 24,
                };
                let to = match first >> 25 {
                    0x3e => 0,
                    _ => {
                        self.random.u32(..12).min(6)
                            | self.random.u32(..3) << 3
                            | self.rarely(3) << 5
                    }
                };
                (first | SDWA, Some(second | to << 8 | self.register()))
            }
            4 => (first | 256 | self.half(), None),
            _ => (first | self.source(), None),
        }
    }

    /// VOP3 or VOP3P. LLVM wants zero for a source that is not used.
    fn long(&mut self, first: u32) -> (u32, Option<u32>) {
        let count = self.random.u32(1..=4).min(3);
        let mut second = self.rarely(2) << 27 & self.rarely(2) << 27 | self.rarely(count) << 29;
        for number in 0..count {
            let is_mask = number == 2 && self.random.u8(..4) == 0;
            let source = match self.source() {
                _ if is_mask => self.register(),
                // gfx9 allows none here, and LLVM 22 crashes on some.
                LITERAL if !self.family.is_rdna() => 128,
                source => source,
            };
            second |= source << (9 * number);
        }
        // gfx10's comparisons have no halves.
        let is_comparison = first >> 24 == 0xd4;
        let has_halves = !is_comparison || self.family >= Family::Gfx11;
        let halves = (self.rarely(count) | self.rarely(1) << 3) * u32::from(has_halves);
        let modifiers = self.rarely(3) | halves << 3 | self.rarely(1) << 7;
        (first | modifiers << 8 | self.register(), Some(second))
    }

    /// VOPD.
    fn dual(&mut self, opcodes: u32) -> (u32, Option<u32>) {
        let [x, y] = [(); 2].map(|()| self.register() << 9 | self.source());
        let destinations = self.register() << 24 | self.random.u32(..4) << 17;
        (0x32 << 26 | opcodes << 17 | x, Some(destinations | y))
    }
}
