//! Which lane and register hold each entry of a matrix.
//!
//! The facts are those of AMD's matrix instruction calculator. An instruction multiplies one or
//! more independent blocks. In every layout a row of B or D, and a column of A, lies across
//! neighbouring lanes of one element.

/// One block: A is `m` by `k`, and B is `k` by `n`.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

/// Where a row, or a column of A, begins. Elements are counted through a lane's registers.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub element: usize,
    pub lane: usize,
}

pub(super) struct Layout {
    pub shape: Shape,
    /// Block after block: the columns of A, the rows of B, and the rows of C and D.
    pub a: Vec<Row>,
    pub b: Vec<Row>,
    pub d: Vec<Row>,
    /// The lanes from one entry of a column of A to the next.
    pub a_step: usize,
    /// How many elements a lane has of A or B, and of C or D.
    pub elements: [usize; 2],
}

/// `place` gives the element and the lane, from the block and the row.
fn rows(blocks: usize, each: usize, place: impl Fn(usize, usize) -> (usize, usize)) -> Vec<Row> {
    let places = (0..blocks * each).map(|index| place(index / each, index % each));
    places
        .map(|(element, lane)| Row { element, lane })
        .collect()
}

impl Layout {
    /// A lane has `sums` entries of D, and `bits` are the widths of A, B and D. With `broadcast`,
    /// which is CBSZ and ABID, each 2^CBSZ blocks share the A of the one numbered ABID.
    pub fn mfma(
        shape: Shape,
        sums: usize,
        bits: [u32; 3],
        broadcast: Option<(usize, usize)>,
    ) -> Option<Self> {
        let Shape { m, n, k } = shape;
        let blocks = sums * 64 / (m * n);
        let (cbsz, abid) = broadcast.unwrap_or((0, 0));
        if 1 << cbsz > blocks || abid >> cbsz != 0 {
            return None;
        }
        let groups = 64 / (m * blocks);
        let terms = k / groups;
        let input = |bits: u32, block: usize, k: usize| {
            // A lane's terms are consecutive, but for 32 of 8 bits, which come in two runs.
            let run = if bits == 8 { terms.min(16) } else { terms };
            let element = k % run + k / (run * groups) * run;
            (element, (k / run % groups * blocks + block) * m)
        };
        // Four rows of 32-bit sums lie in four registers, and the next four in the next lanes.
        let height: usize = if bits[2] == 64 { 1 } else { 4 };
        let side_by_side = (64 * height).div_ceil(m * n);
        let output = |block: usize, i: usize| {
            let (band, bands) = (i / height, 64 / n);
            let element = block * (m * n / 64) + band / bands * height + i % height;
            (
                element,
                (band % bands * side_by_side + block % side_by_side) * n,
            )
        };
        Some(Self {
            shape,
            a: rows(blocks, k, |block, k| {
                input(bits[0], block >> cbsz << cbsz | abid, k)
            }),
            b: rows(blocks, k, |block, k| input(bits[1], block, k)),
            d: rows(blocks, m, output),
            a_step: 1,
            elements: [terms, sums],
        })
    }

    /// Each 16 lanes must hold a whole copy of A and B, and compute every second or fourth row of
    /// D from their own. Here they count as a block.
    pub fn wmma_gfx11(lanes: usize) -> Self {
        let copies = lanes / 16;
        let m = 16 / copies;
        Self {
            shape: Shape { m, n: 16, k: 16 },
            a: rows(copies, 16, |copy, k| (k, 16 * copy + copy)),
            b: rows(copies, 16, |copy, k| (k, 16 * copy)),
            d: rows(copies, m, |copy, i| (i, 16 * copy)),
            a_step: copies,
            elements: [16, m],
        }
    }

    /// A wave64 keeps in lanes 32 to 63 what a wave32 has in the upper half of its registers.
    pub fn wmma_gfx12(shape: Shape, lanes: usize, input_bits: u32) -> Self {
        let spread = |(element, lane): (usize, usize), count: usize| {
            (element % count, lane + element / count * 32)
        };
        let run = if input_bits == 16 { 4 } else { shape.k / 2 };
        // An operand of one register is not divided.
        let terms = (shape.k * 16 / lanes).max(32 / input_bits as usize);
        let sums = 256 / lanes;
        let input = |_, k: usize| spread((k % run + k / (2 * run) * run, k / run % 2 * 16), terms);
        Self {
            shape,
            a: rows(1, shape.k, input),
            b: rows(1, shape.k, input),
            d: rows(1, 16, |_, i| spread((i % 8, i / 8 * 16), sums)),
            a_step: 1,
            elements: [terms, sums],
        }
    }
}
