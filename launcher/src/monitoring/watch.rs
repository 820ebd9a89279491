//! `merapi watch`: a live picture of a JVM, drawn from its counters.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::Duration;

use merapi_attach::Process;
use merapi_perfdata::Counters;
use terminal_size::{Height, Width, terminal_size};

use super::columns::{COLLECTORS, EDEN, METASPACE, OLD, SURVIVOR_0, SURVIVOR_1, occupancy, seconds};
use super::{counters_of, java_command, listing, matching};
use crate::Result;
use crate::explain::size;

const INTERVAL: Duration = Duration::from_millis(250);
const SPACES: [(&str, &str); 5] =
    [("Eden", EDEN), ("Survivor 0", SURVIVOR_0), ("Survivor 1", SURVIVOR_1), ("Old", OLD), ("Metaspace", METASPACE)];
const LEVELS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const LABEL_WIDTH: usize = 12;
const FIGURES_WIDTH: usize = 25;
const DEFAULT_SIZE: (usize, usize) = (80, 24);

const HOME: &str = "\x1b[H";
const CLEAR_SCREEN: &str = "\x1b[2J";
const CLEAR_REST_OF_LINE: &str = "\x1b[K";
const CLEAR_BELOW: &str = "\x1b[J";

/// Redraws until the JVM ends. The terminal's modes are left alone, so an interrupt needs no cleaning up after.
/// Without a terminal, returns one picture.
pub fn watch(name: Option<&str>) -> Result<String> {
    let process = choose(name)?;
    let mut picture = Picture { pid: process.pid, history: VecDeque::new(), totals: None };
    let mut counters = counters_of(&process)?;
    if !io::stdout().is_terminal() {
        return Ok(picture.draw(&counters, DEFAULT_SIZE.0).join("\n") + "\n");
    }
    print!("{CLEAR_SCREEN}");
    loop {
        let (width, height) =
            terminal_size().map_or(DEFAULT_SIZE, |(Width(width), Height(height))| (width.into(), height.into()));
        let lines = picture.draw(&counters, width).into_iter().take(height - 1);
        let screen: String = lines.map(|line| format!("{line}{CLEAR_REST_OF_LINE}\n")).collect();
        write!(io::stdout(), "{HOME}{screen}{CLEAR_BELOW}")
            .and_then(|()| io::stdout().flush())
            .map_err(super::failure)?;
        thread::sleep(INTERVAL);
        match process.counters() {
            Some(later) => counters = later,
            None => return Ok(format!("Process {} has ended.\n", process.pid)),
        }
    }
}

fn choose(name: Option<&str>) -> Result<Process> {
    let mut jvms = match name {
        Some(name) => matching(name)?
            .into_iter()
            .map(|process| counters_of(&process).map(|it| (process, it)))
            .collect::<Result<_>>()?,
        None => Process::all_with_counters(),
    };
    match jvms.len() {
        0 => Err("Error: No JVM is running.".to_owned()),
        1 => Ok(jvms.remove(0).0),
        _ => Err(format!("Error: Name one of these JVMs:\n{}", listing(&jvms).trim_end())),
    }
}

/// One column of the charts.
struct Sample {
    heap_used: f64,
    /// The shares of the interval spent in pauses and in compiling.
    paused: f64,
    compiling: f64,
}

struct Picture {
    pid: u32,
    history: VecDeque<Sample>,
    /// The last seconds of uptime, pauses and compiling.
    totals: Option<[f64; 3]>,
}

impl Picture {
    fn draw(&mut self, counters: &Counters, width: usize) -> Vec<String> {
        let number = |name: &str| counters.long(name).unwrap_or(0);
        let time = |name: &str| seconds(counters, number(name));
        let chart_width = width.saturating_sub(LABEL_WIDTH + FIGURES_WIDTH + 1);
        let row = |label: &str, chart: String, figures: String| {
            format!("{label:LABEL_WIDTH$}{chart:chart_width$}{figures:>FIGURES_WIDTH$}")
        };

        let spaces = SPACES.map(|(label, space)| (label, occupancy(counters, space).unwrap_or_default()));
        let heap_used: f64 = spaces[..4].iter().map(|(_, (used, _))| *used as f64).sum();
        let paused: f64 = COLLECTORS.iter().map(|collector| time(&format!("{collector}.time"))).sum();
        let (uptime, compiling) = (time("sun.os.hrt.ticks"), time("java.ci.totalTime"));
        self.record(heap_used, [uptime, paused, compiling], chart_width);

        let vm = counters.text("java.property.java.vm.name").unwrap_or("JVM");
        let mut lines =
            vec![format!("{} {}", self.pid, java_command(counters)), format!("{vm}, up {uptime:.1} s"), String::new()];
        lines.extend(spaces.map(|(label, (used, capacity))| {
            let filled = ((used as f64 / capacity as f64 * chart_width as f64).ceil() as usize).min(chart_width);
            let figures = format!("{} of {}", size(used as u64), size(capacity as u64));
            row(label, "█".repeat(filled) + &"░".repeat(chart_width - filled), figures)
        }));
        let peak = self.history.iter().map(|sample| sample.heap_used).fold(1.0, f64::max);
        let collections = |index: usize| number(&format!("{}.invocations", COLLECTORS[index]));
        lines.extend([
            String::new(),
            row("Heap", self.chart(|sample| sample.heap_used / peak), format!("peak {}", size(peak as u64))),
            row("Pauses", self.chart(|sample| sample.paused), format!("{paused:.3} s in all")),
            row("Compiling", self.chart(|sample| sample.compiling), format!("{compiling:.3} s in all")),
            String::new(),
            format!(
                "{} young and {} full collections; the last for: {}",
                collections(0),
                collections(1),
                counters.text("sun.gc.lastCause").unwrap_or("-")
            ),
            format!(
                "{} methods compiled, {} classes loaded, {} threads",
                number("sun.ci.totalCompiles"),
                number("java.cls.loadedClasses").saturating_add(number("java.cls.sharedLoadedClasses")),
                number("java.threads.live")
            ),
        ]);
        // The command line is another program's text, and must not steer the terminal.
        lines
            .iter()
            .map(|line| line.chars().filter(|c| !c.is_control()).take(width.saturating_sub(1)).collect())
            .collect()
    }

    fn record(&mut self, heap_used: f64, totals: [f64; 3], length: usize) {
        let earlier = self.totals.replace(totals).unwrap_or_default();
        let share = |index: usize| (totals[index] - earlier[index]) / (totals[0] - earlier[0]);
        self.history.push_back(Sample { heap_used, paused: share(1), compiling: share(2) });
        self.history.drain(..self.history.len().saturating_sub(length));
    }

    /// `fraction` is from 0 to 1.
    fn chart(&self, fraction: impl Fn(&Sample) -> f64) -> String {
        let top = LEVELS.len() - 1;
        self.history.iter().map(|sample| LEVELS[((fraction(sample) * top as f64).ceil() as usize).min(top)]).collect()
    }
}
