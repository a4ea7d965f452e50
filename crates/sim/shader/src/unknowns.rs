//! Switches for hardware behaviour that no source settles.

/// What a lane's failed load leaves in its destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum FailedLoad {
    #[default]
    Keep,
    Zero,
    Garbage,
}

/// How far a wave runs past a faulting access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RunOn {
    #[default]
    Longest,
    Varied,
    Shortest,
}

/// What becomes of a wave that nears its end with a bad store in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum StoreInFlight {
    /// It traps while it still has its VGPRs.
    #[default]
    Trap,
    /// It traps at `s_endpgm`, and so from gfx11 on after releasing its VGPRs.
    Late,
    /// It ends, and never traps.
    End,
}

/// Which of the two floats around the true result `v_rcp` and its kin give.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Approximation {
    /// The one that the CPU gives.
    #[default]
    Exact,
    Low,
    High,
}

/// One reading of each piece of unknown hardware behaviour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unknowns {
    pub(crate) failed_load: FailedLoad,
    pub(crate) run_on: RunOn,
    pub(crate) store_in_flight: StoreInFlight,
    pub(crate) approximation: Approximation,
    /// One bad lane fails the access for all lanes.
    pub(crate) drops_good_lanes: bool,
    /// With traps off, a memory fault leaves the wave running rather than halted.
    pub(crate) ignores_untrapped_exception: bool,
}

impl Unknowns {
    /// Each switch with its readings, the default first.
    pub const SWITCHES: &[(&str, &[&str])] = &[
        ("failed-load", &["keep", "zero", "garbage"]),
        ("run-on", &["longest", "varied", "shortest"]),
        ("store-in-flight", &["trap", "late", "end"]),
        ("good-lanes", &["complete", "drop"]),
        ("untrapped-exception", &["halt", "ignore"]),
        ("approximation", &["exact", "low", "high"]),
    ];

    /// Chooses a reading from [`Unknowns::SWITCHES`]. Returns false if it is not listed there.
    #[must_use]
    pub fn set(&mut self, switch: &str, reading: &str) -> bool {
        match (switch, reading) {
            ("failed-load", "zero") => self.failed_load = FailedLoad::Zero,
            ("failed-load", "keep") => self.failed_load = FailedLoad::Keep,
            ("failed-load", "garbage") => self.failed_load = FailedLoad::Garbage,
            ("run-on", "varied") => self.run_on = RunOn::Varied,
            ("run-on", "shortest") => self.run_on = RunOn::Shortest,
            ("run-on", "longest") => self.run_on = RunOn::Longest,
            ("store-in-flight", "trap") => self.store_in_flight = StoreInFlight::Trap,
            ("store-in-flight", "late") => self.store_in_flight = StoreInFlight::Late,
            ("store-in-flight", "end") => self.store_in_flight = StoreInFlight::End,
            ("good-lanes", "complete" | "drop") => self.drops_good_lanes = reading == "drop",
            ("untrapped-exception", "halt" | "ignore") => {
                self.ignores_untrapped_exception = reading == "ignore";
            }
            ("approximation", "exact") => self.approximation = Approximation::Exact,
            ("approximation", "low") => self.approximation = Approximation::Low,
            ("approximation", "high") => self.approximation = Approximation::High,
            _ => return false,
        }
        true
    }
}
