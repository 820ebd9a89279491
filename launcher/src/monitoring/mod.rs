//! What the tools that look into other JVMs share. None of them starts one.

pub mod columns;
pub mod watch;

use std::fmt::Display;

use lexopt::ValueExt;
use merapi_attach::{Connection, Process};
use merapi_perfdata::Counters;

use crate::Result;

/// Runs a tool on its arguments, or prints its usage. `-J` options, meant for the VM of a JDK tool, are dropped.
pub fn run_tool(usage: &str, tool: impl FnOnce(&[&str]) -> Result<Vec<u8>>) -> std::process::ExitCode {
    let mut parser = lexopt::Parser::from_env();
    let words =
        parser.raw_args().and_then(|words| words.map(ValueExt::string).collect::<std::result::Result<Vec<_>, _>>());
    crate::finish(words.map_err(failure).and_then(|words| {
        match words.iter().map(String::as_str).filter(|word| !word.starts_with("-J")).collect::<Vec<_>>()[..] {
            ["-?" | "-h" | "--help" | "-help"] => Ok(format!("{usage}\n").into_bytes()),
            ref words => tool(words),
        }
    }))
}

/// The JVMs that `name` means: a process id, or part of the main class's name.
pub fn matching(name: &str) -> Result<Vec<Process>> {
    if let Ok(pid) = name.parse() {
        return Ok(vec![Process::find(pid).map_err(failure)?]);
    }
    let runs_it =
        |(_, counters): &(_, _)| java_command(counters).split(' ').next().is_some_and(|main| main.contains(name));
    let processes: Vec<_> =
        Process::all_with_counters().into_iter().filter(runs_it).map(|(process, _)| process).collect();
    if processes.is_empty() { Err(format!("Could not find any processes matching : '{name}'")) } else { Ok(processes) }
}

/// Attaches to each JVM that `name` means, and joins what `action` returns.
pub fn on_each(name: &str, action: impl Fn(&Connection) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let processes = matching(name)?;
    let mut output = Vec::new();
    for process in &processes {
        if processes.len() > 1 {
            output.extend(format!("Pid:{}\n", process.pid).bytes());
        }
        output.extend(action(&attach(process)?)?);
    }
    Ok(output)
}

pub fn attach(process: &Process) -> Result<Connection> {
    Connection::open(process).map_err(failure)
}

pub fn execute(vm: &Connection, command: &str, arguments: &[&str]) -> Result<Vec<u8>> {
    vm.execute(command, arguments).map_err(failure)?.map_err(failure)
}

pub fn counters_of(process: &Process) -> Result<Counters> {
    let cause = "it is no JVM, belongs to another user, runs without UsePerfData, or its file is damaged";
    process.counters().ok_or_else(|| format!("Error: Process {} has no readable counters: {cause}", process.pid))
}

/// The main class or jar, and the program's arguments.
pub fn java_command(counters: &Counters) -> &str {
    counters.text("sun.rt.javaCommand").unwrap_or("Unknown")
}

/// A line for each JVM, with its process id and its command.
pub fn listing(jvms: &[(Process, Counters)]) -> String {
    jvms.iter().map(|(process, counters)| format!("{} {}\n", process.pid, java_command(counters))).collect()
}

pub fn failure(cause: impl Display) -> String {
    format!("Error: {cause}")
}
