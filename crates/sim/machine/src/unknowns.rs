//! Switches for hardware behaviour that no source settles.

const SWITCHES: &[(&str, &[&str])] = &[
    ("fault-page", &["first", "last"]),
    ("fault-reason", &["page-table", "access", "none"]),
    ("old-launch-ids", &["index", "address"]),
];

/// How the reason bits of a page fault come about.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum FaultReason {
    /// "Not present" or "read-only", as the page table has it.
    #[default]
    PageTable,
    /// "Read-only" for every write, and nothing for a read.
    Access,
    /// No bit is ever set.
    None,
}

/// One reading of each piece of unknown hardware behaviour.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unknowns {
    /// Each page fault overwrites the one before, until the queues stop.
    pub reports_last_fault: bool,
    /// How the reason bits of a page fault come about.
    pub fault_reason: FaultReason,
    /// On the old exception path a wave is told its packet's address, and not its index.
    pub launches_with_address: bool,
    /// Those that concern the waves themselves.
    pub shader: rocr_sim_shader::Unknowns,
}

impl Unknowns {
    /// Each switch with its readings, the default first.
    pub fn switches() -> impl Iterator<Item = (&'static str, &'static [&'static str])> {
        rocr_sim_shader::Unknowns::SWITCHES
            .iter()
            .chain(SWITCHES)
            .copied()
    }

    /// The defaults, changed by the `choices` of the command line.
    pub fn chosen(choices: &[(String, String)]) -> Self {
        let mut unknowns = Self::default();
        for (switch, reading) in choices {
            match (switch.as_str(), reading.as_str()) {
                ("fault-page", which) => unknowns.reports_last_fault = which == "last",
                ("fault-reason", "access") => unknowns.fault_reason = FaultReason::Access,
                ("fault-reason", "none") => unknowns.fault_reason = FaultReason::None,
                ("fault-reason", _) => unknowns.fault_reason = FaultReason::PageTable,
                ("old-launch-ids", form) => unknowns.launches_with_address = form == "address",
                (switch, reading) => assert!(unknowns.shader.set(switch, reading)),
            }
        }
        unknowns
    }
}

pub(crate) fn choice(text: &str) -> Result<(String, String), String> {
    let (switch, reading) = text.split_once('=').ok_or("expected SWITCH=VALUE")?;
    let (_, readings) = Unknowns::switches()
        .find(|(name, _)| *name == switch)
        .ok_or("no such switch; --list-unknowns names them")?;
    if !readings.contains(&reading) {
        return Err(format!(
            "the values of {switch} are {}",
            readings.join(", ")
        ));
    }
    Ok((switch.to_owned(), reading.to_owned()))
}
