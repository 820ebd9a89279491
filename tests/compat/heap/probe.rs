//! Runs `Probe.java`, and reads its collection log.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;

use crate::harness::{compile_java, merapi};

/// Without indy, joining strings leaves nothing in the heap that would blur the figures.
static CLASSES: LazyLock<PathBuf> = LazyLock::new(|| compile_java("heap", &["-XDstringConcat=inline", "Probe.java"]));

/// A space's used size and capacity, in KiB.
#[derive(Clone, Copy, Debug)]
pub struct Fill {
    pub used: u64,
    pub capacity: u64,
}

/// A run's standard output, the log included.
pub struct Run(pub String);

pub fn probe(flags: &str, steps: &str) -> Run {
    let mut java = merapi();
    java.args(["-Xlog:gc*,gc+age=trace", "-cp"]).arg(&*CLASSES).args(flags.split_whitespace());
    let output = java.arg("Probe").args(steps.split_whitespace()).assert().success().get_output().stdout.clone();
    Run(String::from_utf8(output).unwrap())
}

impl Run {
    /// The lines that the program printed.
    pub fn printed(&self) -> Vec<&str> {
        self.0.lines().filter(|line| !line.starts_with('[')).collect()
    }

    /// What the first group of `pattern` matches, each time it does.
    pub fn all(&self, pattern: &str) -> Vec<&str> {
        Regex::new(pattern).unwrap().captures_iter(&self.0).map(|found| found.get(1).unwrap().as_str()).collect()
    }

    pub fn numbers(&self, pattern: &str) -> Vec<u64> {
        self.all(pattern).iter().map(|number| number.parse().unwrap()).collect()
    }

    /// Each collection, as in `Young (Allocation Failure)`.
    pub fn pauses(&self) -> Vec<&str> {
        self.all(r"\] GC\(\d+\) Pause (\w+ \(.*\)) \d+M->\d+M\(\d+M\) \d+\.\d{3}ms\n")
    }

    /// A space after each collection.
    pub fn after(&self, space: &str) -> Vec<Fill> {
        let used = self.numbers(&format!(r" {space}: \d+K\(\d+K\)->(\d+)K"));
        let capacities = self.numbers(&format!(r" {space}: \d+K\(\d+K\)->\d+K\((\d+)K"));
        used.into_iter().zip(capacities).map(|(used, capacity)| Fill { used, capacity }).collect()
    }

    /// The capacities of eden, a survivor space and the old generation at exit.
    pub fn capacities(&self) -> [u64; 3] {
        ["eden", "to  ", "object"].map(|space| self.numbers(&format!(r"{space} space (\d+)K"))[0])
    }

    pub fn old_used_at_exit(&self) -> u64 {
        self.numbers(r"ParOldGen +total \d+K, used (\d+)K")[0]
    }
}
