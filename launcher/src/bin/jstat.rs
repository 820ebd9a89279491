//! `jstat`: prints a running JVM's counters as a table.

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use merapi::Result;
use merapi::monitoring::columns::{Table, VIEWS};
use merapi::monitoring::{counters_of, failure, run_tool};
use merapi_attach::Process;

const USAGE: &str = "\
Usage: jstat -<view> [-t] [-h<lines>] <pid> [<interval>[ms|s] [<count>]]
       jstat -options

  -options     List the views, such as -gcutil.
  -t           Start each row with the JVM's uptime.
  -h<lines>    Repeat the heading after this many rows.
  <interval>   Print rows this far apart, by default in milliseconds, until <count> are printed or the JVM ends.";

fn main() -> ExitCode {
    run_tool(USAGE, |words| match words {
        ["-options"] => Ok(VIEWS.iter().flat_map(|(name, _)| format!("-{name}\n").into_bytes()).collect()),
        _ => Sampling::parse(words).ok_or(USAGE)?.run().map(|()| Vec::new()),
    })
}

struct Sampling {
    table: Table,
    pid: u32,
    interval: Duration,
    count: usize,
    rows_per_heading: usize,
}

impl Sampling {
    fn parse(words: &[&str]) -> Option<Sampling> {
        let (mut view, mut with_uptime, mut rows_per_heading) = (None, false, 0);
        let mut words = words.iter().copied().peekable();
        while let Some(option) = words.next_if(|word| word.starts_with('-')) {
            match option.split_at_checked(2)? {
                ("-t", "") => with_uptime = true,
                ("-h", "") => rows_per_heading = words.next()?.parse().ok()?,
                ("-h", rows) => rows_per_heading = rows.parse().ok()?,
                _ => view = Some(&option[1..]),
            }
        }
        let pid = words.next()?.trim_end_matches("@localhost").parse().ok()?;
        let (interval, count) = match words.collect::<Vec<_>>()[..] {
            [] => (Duration::ZERO, 1),
            [interval] => (parse_interval(interval)?, usize::MAX),
            [interval, count] => (parse_interval(interval)?, count.parse().ok()?),
            _ => return None,
        };
        Some(Sampling { table: Table::of(view?, with_uptime)?, pid, interval, count, rows_per_heading })
    }

    fn run(&self) -> Result<()> {
        let process = Process::find(self.pid).map_err(failure)?;
        let mut counters = counters_of(&process)?;
        let mut due = Instant::now();
        for row in 0..self.count {
            if row > 0 {
                due += self.interval;
                thread::sleep(due.saturating_duration_since(Instant::now()));
                let Some(later) = process.counters() else { break };
                counters = later;
            }
            let heading = if row.is_multiple_of(self.rows_per_heading) { self.table.heading() } else { String::new() };
            if write!(io::stdout(), "{heading}{}", self.table.row(&counters)).is_err() {
                break;
            }
        }
        Ok(())
    }
}

fn parse_interval(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let millis = Duration::from_millis(number.parse::<u32>().ok().filter(|&number| number > 0)?.into());
    match unit {
        "" | "ms" => Some(millis),
        "s" => Some(millis * 1000),
        _ => None,
    }
}
