//! `jcmd`: sends diagnostic commands to running JVMs.

use std::fs;
use std::process::ExitCode;

use merapi::Result;
use merapi::monitoring::{attach, counters_of, execute, listing, matching, run_tool};
use merapi_attach::Process;
use merapi_perfdata::Value;

const USAGE: &str = "\
Usage: jcmd <pid | main class> <command ... | PerfCounter.print | -f file>
   or: jcmd [-l]

  The command help lists a JVM's commands. The pid 0 means every JVM.
  PerfCounter.print   Print the JVM's counters.
  -f file             Run the file's commands, one on each line.
  -l                  List the JVMs.";

fn main() -> ExitCode {
    run_tool(USAGE, |words| match *words {
        [] | ["-l"] => Ok(listing(&Process::all_with_counters()).into_bytes()),
        [option, ..] if option.starts_with('-') => Err(USAGE.to_owned()),
        [vm] => send(vm, "help"),
        [vm, "-f", file] => {
            let bytes = fs::read(file).map_err(|error| format!("Error: Cannot read {file}: {error}"))?;
            send(vm, &String::from_utf8_lossy(merapi_flags::without_bom(&bytes)))
        }
        [vm, ref command @ ..] => send(vm, &command.join(" ")),
    })
}

fn send(name: &str, script: &str) -> Result<Vec<u8>> {
    let everyone = || Process::all_with_counters().into_iter().map(|(process, _)| process).collect();
    let processes = if name == "0" { everyone() } else { matching(name)? };
    let lines = script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut output = Vec::new();
    for process in &processes {
        output.extend(format!("{}:\n", process.pid).bytes());
        for line in lines.clone().take_while(|&line| line != "stop") {
            match run(process, line) {
                Ok(reply) if reply.is_empty() => output.extend(b"Command executed successfully\n"),
                Ok(reply) => output.extend(reply),
                // What came before is not lost.
                Err(cause) => return Err(String::from_utf8_lossy(&output).into_owned() + &cause),
            }
        }
    }
    Ok(output)
}

fn run(process: &Process, line: &str) -> Result<Vec<u8>> {
    if line != "PerfCounter.print" {
        return execute(&attach(process)?, "jcmd", &[line]);
    }
    let counters = counters_of(process)?;
    let lines = counters.iter().map(|(name, value)| match value {
        Value::Long(number) => format!("{name}={number}\n"),
        Value::Text(text) => format!("{name}=\"{text}\"\n"),
    });
    let mut lines: Vec<_> = lines.collect();
    lines.sort_by(|a, b| a.split('=').next().cmp(&b.split('=').next()));
    Ok(lines.concat().into_bytes())
}
