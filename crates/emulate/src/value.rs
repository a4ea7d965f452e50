//! Values that are known only in part: some lanes of a vector, or some bits of a scalar.

/// The numbers of the set bits, lowest first.
pub fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Up to 64 bits, each known to be one, known to be zero, or unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bits {
    /// The bits known to be one.
    pub ones: u64,
    /// The bits known to be zero.
    pub zeros: u64,
}

impl Bits {
    /// No bit is known.
    pub const UNKNOWN: Self = Self { ones: 0, zeros: 0 };
    const WORD: u64 = 0xffff_ffff;

    /// Every bit is known.
    pub fn exactly(value: u64) -> Self {
        Self {
            ones: value,
            zeros: !value,
        }
    }

    /// Two words as one value.
    pub fn join(low: Self, high: Self) -> Self {
        Self {
            ones: low.ones & Self::WORD | high.ones << 32,
            zeros: low.zeros & Self::WORD | high.zeros << 32,
        }
    }

    /// Its low or high word, zero-extended.
    pub fn word(self, half: usize) -> Self {
        let shift = 32 * half;
        Self {
            ones: self.ones >> shift & Self::WORD,
            zeros: self.zeros >> shift | !Self::WORD,
        }
    }

    /// Its value, if every bit is known.
    pub fn value(self) -> Option<u64> {
        (self.ones | self.zeros == u64::MAX).then_some(self.ones)
    }

    /// Whether it differs from zero, if that is known.
    pub fn is_set(self) -> Option<bool> {
        (self.ones != 0 || self.zeros == u64::MAX).then_some(self.ones != 0)
    }

    /// The positions that may hold `bit`.
    fn may_be(self, bit: u8) -> u64 {
        if bit == 0 { !self.ones } else { !self.zeros }
    }

    /// All that a truth table tells of its two inputs and its result, given what is known of each.
    pub fn constrain(table: u8, operands: [Self; 3]) -> [Self; 3] {
        let mut possible = [[0_u64; 2]; 3];
        for row in 0..4 {
            let bits = [row >> 1, row & 1, table >> row & 1];
            let fits = (0..3).fold(u64::MAX, |fits, n| fits & operands[n].may_be(bits[n]));
            (0..3).for_each(|n| possible[n][usize::from(bits[n])] |= fits);
        }
        possible.map(|[zero, one]| Self {
            ones: !zero,
            zeros: !one,
        })
    }
}

/// One number for each lane.
#[derive(Clone, Debug)]
pub struct Column {
    /// The lanes whose number is known.
    pub known: u64,
    /// By lane.
    pub values: [u64; 64],
}

impl Column {
    /// No lane is known.
    pub const UNKNOWN: Self = Self {
        known: 0,
        values: [0; 64],
    };

    /// The same in every lane.
    pub fn uniform(value: Option<u64>) -> Self {
        value.map_or(Self::UNKNOWN, |value| Self {
            known: u64::MAX,
            values: [value; 64],
        })
    }

    /// Asks `value` about each of `lanes`.
    pub fn collect(lanes: u64, mut value: impl FnMut(usize) -> Option<u64>) -> Self {
        let mut column = Self::UNKNOWN;
        for lane in lanes_of(lanes) {
            if let Some(value) = value(lane) {
                column.set(lane, value);
            }
        }
        column
    }

    /// The same lanes, each changed alike.
    pub fn map(self, change: impl Fn(u64) -> u64) -> Self {
        Self {
            known: self.known,
            values: self.values.map(change),
        }
    }

    /// A lane's number, if it is known.
    pub fn get(&self, lane: usize) -> Option<u64> {
        (self.known >> lane & 1 != 0).then(|| self.values[lane])
    }

    /// Makes a lane's number known.
    pub fn set(&mut self, lane: usize, value: u64) {
        self.values[lane] = value;
        self.known |= 1 << lane;
    }

    /// The known lanes whose number passes a test.
    pub fn matching(&self, test: impl Fn(u64) -> bool) -> u64 {
        lanes_of(self.known)
            .filter(|&lane| test(self.values[lane]))
            .fold(0, |mask, lane| mask | 1 << lane)
    }
}

/// What came of adding knowledge to a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Learned {
    /// It was known already.
    #[default]
    Nothing,
    /// It was new.
    Something,
    /// It disagrees with what was known.
    Conflict,
}

/// The contents of one register between two writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// One word for the whole wave.
    Scalar(Bits),
    /// The words are allocated when the first lane becomes known.
    Vector {
        /// The lanes whose word is known.
        known: u64,
        /// By lane.
        words: Vec<u32>,
    },
}

impl Value {
    /// A vector or a scalar of which nothing is known.
    pub fn unknown(vector: bool) -> Self {
        if vector {
            Self::Vector {
                known: 0,
                words: Vec::new(),
            }
        } else {
            Self::Scalar(Bits::UNKNOWN.word(0))
        }
    }

    /// Whether each lane has its own word.
    pub fn is_vector(&self) -> bool {
        matches!(self, Self::Vector { .. })
    }

    /// Whether the two are equal wherever both are known.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.clone().merge(other) != Learned::Conflict
    }

    /// What the two agree on.
    pub fn common(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Vector { known, words }, Self::Vector { words: others, .. }) => Self::Vector {
                known: lanes_of(known & other.known())
                    .filter(|&lane| words[lane] == others[lane])
                    .fold(0, |lanes, lane| lanes | 1 << lane),
                words: words.clone(),
            },
            _ => Self::Scalar(Bits {
                ones: self.bits().ones & other.bits().ones,
                zeros: self.bits().zeros & other.bits().zeros,
            }),
        }
    }

    /// Its word in one lane.
    pub fn in_lane(&self, lane: usize) -> Option<u64> {
        match self {
            Self::Scalar(bits) => bits.value(),
            Self::Vector { known, words } => (known >> lane & 1 != 0).then(|| words[lane].into()),
        }
    }

    /// Its bits, if it is a scalar.
    pub fn bits(&self) -> Bits {
        match self {
            Self::Scalar(bits) => *bits,
            Self::Vector { .. } => Bits::UNKNOWN,
        }
    }

    /// The lanes in which it is known.
    pub fn known(&self) -> u64 {
        match self {
            Self::Scalar(bits) => bits.value().map_or(0, |_| u64::MAX),
            Self::Vector { known, .. } => *known,
        }
    }

    /// What each lane sees of it.
    pub fn column(&self) -> Column {
        match self {
            Self::Scalar(bits) => Column::uniform(bits.value()),
            Self::Vector { known, words } => {
                let mut column = Column {
                    known: *known,
                    ..Column::UNKNOWN
                };
                column
                    .values
                    .iter_mut()
                    .zip(words)
                    .for_each(|(value, &word)| *value = word.into());
                column
            }
        }
    }

    /// Adds all that is known of another value.
    pub fn merge(&mut self, other: &Self) -> Learned {
        match other {
            Self::Scalar(bits) => self.learn_bits(*bits),
            Self::Vector { .. } => self.learn(&other.column(), u64::MAX, 0),
        }
    }

    /// Adds what is known of a scalar's bits.
    pub fn learn_bits(&mut self, news: Bits) -> Learned {
        let Self::Scalar(bits) = self else {
            return Learned::Nothing;
        };
        let merged = Bits {
            ones: bits.ones | news.ones,
            zeros: bits.zeros | news.zeros,
        }
        .word(0);
        if merged.ones & merged.zeros != 0 {
            Learned::Conflict
        } else if std::mem::replace(bits, merged) == merged {
            Learned::Nothing
        } else {
            Learned::Something
        }
    }

    /// Adds one word of `news`, in those of `lanes` where that is known.
    pub fn learn(&mut self, news: &Column, lanes: u64, half: usize) -> Learned {
        let lanes = lanes & news.known;
        let word = |lane: usize| (news.values[lane] >> (32 * half)) as u32;
        let Some(first) = lanes_of(lanes).next() else {
            return Learned::Nothing;
        };
        let Self::Vector { known, words } = self else {
            return self.learn_bits(Bits::exactly(word(first).into()));
        };
        if lanes_of(lanes & *known).any(|lane| words[lane] != word(lane)) {
            return Learned::Conflict;
        }
        let fresh = lanes & !*known;
        words.resize(64, 0);
        lanes_of(fresh).for_each(|lane| words[lane] = word(lane));
        *known |= fresh;
        if fresh == 0 {
            Learned::Nothing
        } else {
            Learned::Something
        }
    }
}
