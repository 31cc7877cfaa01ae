//! What a run is to measure.

use std::path::PathBuf;

use rung_scheduler::TierName;

/// Rows that take their turns together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Group {
    /// The short run: start, routing, cells and granted folders.
    Basics,
    /// The `process` tier as a whole process, and the proxy.
    Proxy,
    /// `print(1+1)` in a fresh sandbox.
    Start,
    /// A json, csv and re job in a fresh sandbox.
    Job,
    /// One more cell of a session.
    Cell,
    /// Pure Python programs.
    Cpu,
    /// System calls and files.
    Io,
    /// Leaving wasm, with and without state.
    Climb,
    /// A package, cold and cached.
    Install,
    /// From a CSV file to a PNG.
    Chart,
    /// pandas on a million rows.
    Frames,
    /// What an idle session holds.
    Memory,
    /// Jobs a second, against concurrency.
    Throughput,
    /// Ten times the input, output, files or sessions.
    Scaling,
    /// JavaScript, sympy and numpy in wasm.
    Libraries,
    /// Varied jobs, under `auto` and on one tier alone.
    Mix,
    /// Everyday commands, and a search of many files.
    Shell,
}

impl Group {
    /// Every group with its name, in the order in which they run.
    pub const NAMED: [(&str, Self); 17] = [
        ("basics", Self::Basics),
        ("proxy", Self::Proxy),
        ("start", Self::Start),
        ("job", Self::Job),
        ("cell", Self::Cell),
        ("cpu", Self::Cpu),
        ("io", Self::Io),
        ("climb", Self::Climb),
        ("install", Self::Install),
        ("chart", Self::Chart),
        ("frames", Self::Frames),
        ("memory", Self::Memory),
        ("throughput", Self::Throughput),
        ("scaling", Self::Scaling),
        ("libraries", Self::Libraries),
        ("shell", Self::Shell),
        ("mix", Self::Mix),
    ];

    /// Returns the groups that compare the tiers and the peers.
    pub fn comparison() -> Vec<Self> {
        let all = Self::NAMED.into_iter().map(|(_, group)| group);
        all.filter(|group| !matches!(group, Self::Basics | Self::Proxy)).collect()
    }
}

/// A run's settings.
#[derive(Debug, Clone)]
pub struct Plan {
    /// What is measured.
    pub groups: Vec<Group>,
    /// How many turns each quick subject gets.
    pub rounds: usize,
    /// The tiers that are not to be run.
    pub left_out: Vec<TierName>,
    /// The tier that the mix climbs to, and that installs packages for wasm.
    pub native: TierName,
    /// Where the peers are installed.
    pub peers: Option<PathBuf>,
}
