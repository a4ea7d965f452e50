//! Seeded faulty kernels. Each program prints its own truth, from the same index expression.

use std::fmt::Write;
use std::ops::Range;

use fastrand::Rng;

use crate::harness::Program;

/// A plain HSA program with one kernel for each seed. Its argument chooses the seed.
pub fn program(seeds: Range<u64>) -> Program {
    let mut source = "#include \"generated.h\"\n".to_owned();
    let mut main = "int main(int, char **argv) {\n".to_owned();
    for seed in seeds.clone() {
        source += &Kernel::new(seed).source();
        writeln!(main, "  if (atoi(argv[1]) == {seed}) run_{seed}();").unwrap();
    }
    source += &(main + "  synchronize();\n  await_fault();\n}\n");
    Program::from_source(&format!("generated_{}", seeds.start), &source).plain_hsa()
}

/// Whether a seed's kernel uses an address that lies in no aperture.
pub fn violates_aperture(seed: u64) -> bool {
    Kernel::new(seed).bug == "aperture"
}

/// Whether the kernel's bug is none with XNACK on.
pub fn uses_host_memory(seed: u64) -> bool {
    Kernel::new(seed).bug == "host_memory"
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// An unsigned expression in the thread's id, an argument and a table in memory.
fn expression(rng: &mut Rng, depth: u32) -> String {
    if depth == 0 {
        return pick(
            rng,
            &["id", "id", "id", "(unsigned)scale", "(unsigned)table[id]"],
        )
        .to_owned();
    }
    let (left, number) = (expression(rng, depth - 1), rng.u32(2..40));
    match rng.u32(..10) {
        0 => format!("({left} * {number}u)"),
        1 => format!("({left} / {number}u)"),
        2 => format!("({left} >> {})", number % 4),
        3 => format!("({left} % (unsigned)scale)"),
        4 => format!("({left} ^ {})", expression(rng, depth - 1)),
        5 => format!("({left} * {})", expression(rng, 0)),
        6 => format!("(id % 3 ? {left} : {number}u)"),
        7 => format!("({left} - {number}u)"),
        _ => format!("({left} + {})", expression(rng, depth - 1)),
    }
}

struct Kernel {
    seed: u64,
    rng: Rng,
    bug: &'static str,
    access: &'static str,
    element: &'static str,
    /// The condition under which a thread is guilty.
    guilt: &'static str,
    /// Whether the innocent threads skip the access, or make it within bounds.
    branches: bool,
    grid: [u32; 3],
    block: [u32; 3],
}

impl Kernel {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let bugs = [
            "null_pointer",
            "use_after_free",
            "overrun",
            "overrun",
            "underrun",
            "host_memory",
            "wild",
            "aperture",
        ];
        let bug = pick(&mut rng, &bugs);
        let access = pick(&mut rng, &["read", "read", "write", "write", "atomic"]);
        let elements: &[_] = if access == "atomic" {
            &["int", "long"]
        } else {
            &["char", "short", "int", "int", "long", "int4_t"]
        };
        let block = pick(
            &mut rng,
            &[
                [64, 1, 1],
                [256, 1, 1],
                [96, 1, 1],
                [16, 8, 1],
                [8, 4, 4],
                [5, 7, 3],
            ],
        );
        let ragged = rng.u32(..4) == 0;
        let grid = block.map(|size| match size {
            1 => 1,
            _ => size * rng.u32(1..3) + if ragged { rng.u32(1..size) } else { 0 },
        });
        Self {
            seed,
            bug,
            access,
            element: pick(&mut rng, elements),
            guilt: pick(
                &mut rng,
                &[
                    "id == first_guilty",
                    "id == first_guilty",
                    "id >= first_guilty",
                    "(id & 7) == (first_guilty & 7)",
                ],
            ),
            branches: !bug.ends_with("run") || rng.bool(),
            grid,
            block,
            rng,
        }
    }

    /// Work before or after the guilty access, which uses up and overwrites registers.
    fn filler(&mut self) -> &'static str {
        let choices = [
            "",
            "",
            "  sum += table[id] * scale;\n",
            "  sink[MAX_THREADS + id] = sum;\n  sum += table[id ^ 1] + table[id / 2];\n",
            "  if (id % 3) sum += table[id]; else sink[MAX_THREADS + id] = scale;\n",
            "  if (weights[id] * scale > 1.5f) sink[MAX_THREADS + id] = sum++;\n",
            "  for (int turn = 0; turn < scale; turn++) sum += table[(id + turn) % 512];\n",
            "  for (int turn = 0; turn < rounds; turn++) sum = sum * 1103515245 + (sum >> 7);\n",
            "  sum += __builtin_sqrtf(weights[id] + 4) * 100;\n",
        ];
        pick(&mut self.rng, &choices)
    }

    /// The statement that faults, as the body of a function of `at` and `sum`.
    fn statement(&mut self) -> String {
        let element = self.element;
        let statement = match self.access {
            "read" if element != "int4_t" => "sum += *at;".to_owned(),
            "read" => "{ int4_t all = *at; sum += all.x ^ all.y ^ all.z ^ all.w; }".to_owned(),
            "write" => format!("*at = ({element})sum;"),
            _ => format!(
                "{}atomicAdd(at, ({element})scale);",
                pick(&mut self.rng, &["", "sum += "])
            ),
        };
        format!("{statement} // mark: {}", self.seed)
    }

    fn source(mut self) -> String {
        let Self {
            seed,
            bug,
            access,
            element,
            guilt,
            grid: [gx, gy, gz],
            block: [bx, by, bz],
            ..
        } = self;
        let depth = self.rng.u32(..3);
        let index = expression(&mut self.rng, depth);
        let pointer = pick(
            &mut self.rng,
            &["victim", "victim", "victim", "victims[id % 4]"],
        );
        // A loop steps through four elements, of which any may be the first to fault.
        let turns = if self.rng.u32(..4) == 0 {
            "2 + scale % 3"
        } else {
            "1"
        };
        let excess = if self.branches {
            "excess".to_owned()
        } else {
            format!("({guilt} ? excess : 0)")
        };
        let address = format!("({element} *){pointer} + {excess} + {index} % (SPAN - 4) + turn");
        let (statement, call) = (
            self.statement(),
            format!("sum = touch_{seed}(at, sum, scale);"),
        );
        let signature = format!(
            "int touch_{seed}({element} *at, int sum, int scale) {{\n  {statement}\n  return sum;\n}}\n"
        );
        let (helper, body) = match self.rng.u32(..4) {
            0 => (format!("__device__ __forceinline__ {signature}"), call),
            1 => (
                format!("__device__ __attribute__((noinline)) {signature}"),
                call,
            ),
            _ => (String::new(), statement),
        };
        let (parameters, unpack, arguments) = match self.rng.u32(..3) {
            0 => ("Inputs in", "  UNPACK(in);\n", "in"),
            _ => ("PARAMETERS", "", "ARGUMENTS(in)"),
        };
        // Clang gives no line to a load that it hoists out of a loop, as it would out of one turn.
        let repeat = if turns == "1" {
            "if (int turn = 0; true)".to_owned()
        } else {
            format!("for (int turn = 0; turn < {turns}; turn++)")
        };
        let condition = if self.branches { guilt } else { "true" };
        let [before, earlier, after, later] = [(); 4].map(|()| self.filler());
        let (first_guilty, scale) = (self.rng.u32(..gx * gy * gz), self.rng.u32(3..12));
        // Long enough that the wave cannot be replayed from its launch.
        let rounds = if gx * gy * gz <= 512 { 4000 } else { 20 };
        let cause = if bug == "aperture" { "wild" } else { bug };
        format!(
            r#"
{helper}
extern "C" __global__ void kernel_{seed}({parameters}) {{
{unpack}  unsigned id = ((blockIdx.z * {bz} + threadIdx.z) * {gy} + blockIdx.y * {by} + threadIdx.y) * {gx} + blockIdx.x * {bx} + threadIdx.x;
  int sum = id;
{before}{earlier}  if ({condition}) {repeat} {{
    {element} *at = {address};
    {body}
  }}
{after}{later}  sink[id] = sum;
}}

void run_{seed}() {{
  Shape shape = {{dim3({gx}, {gy}, {gz}), dim3({bx}, {by}, {bz})}};
  hsa_kernel_dispatch_packet_t packet = shape.packet("kernel_{seed}");
  Inputs in = prepare({bug}, sizeof({element}), {first_guilty}, {scale}, {rounds});
  UNPACK(in);
  expect("kernel_{seed}", "{seed}", "{access}", "{cause}");
  for (unsigned id = 0; id < shape.threads(); id++)
    for (int turn = 0; turn < {turns} && {guilt}; turn++) shape.blame(id, {address});
  truth_is_told();
  if ({bug} == use_after_free) device_free(victim);
  Launcher<decltype(kernel_{seed})>{{packet}}({arguments});
}}
"#
        )
    }
}
