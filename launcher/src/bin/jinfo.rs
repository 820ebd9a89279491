//! `jinfo`: reads and sets a running JVM's flags, and reads its properties.

use std::process::ExitCode;

use merapi::Result;
use merapi::monitoring::{execute, on_each, run_tool};
use merapi_attach::Connection;

const USAGE: &str = "\
Usage:
    jinfo [<option>] <pid>

    -flag <name>           Print a flag.
    -flag [+|-]<name>      Turn a manageable flag on or off.
    -flag <name>=<value>   Set a manageable flag.
    -flags                 Print the flags that were set.
    -sysprops              Print the system properties.
    -? -h --help -help     Print this text.

With no option, prints the properties, the flags and the command line.";

/// A heading, and the diagnostic command whose output follows it.
type Section = (&'static str, &'static str);

const PROPERTIES: Section = ("Java System Properties:\n", "VM.system_properties");
const FLAGS: Section = ("VM Flags:\n", "VM.flags");
const COMMAND_LINE: Section = ("", "VM.command_line");

fn main() -> ExitCode {
    run_tool(USAGE, |words| match *words {
        ["-flag", flag, vm] => on_each(vm, |vm| access_flag(vm, flag)),
        ["-flags", vm] => on_each(vm, |vm| print(vm, &[FLAGS])),
        ["-sysprops", vm] => on_each(vm, |vm| print(vm, &[PROPERTIES])),
        [vm] if !vm.starts_with('-') => on_each(vm, |vm| print(vm, &[PROPERTIES, FLAGS, COMMAND_LINE])),
        _ => Err(USAGE.to_owned()),
    })
}

fn access_flag(vm: &Connection, flag: &str) -> Result<Vec<u8>> {
    match (flag.split_once('='), flag.split_at_checked(1)) {
        (Some((name, value)), _) => execute(vm, "setflag", &[name, value]),
        (None, Some(("+", name))) => execute(vm, "setflag", &[name, "1"]),
        (None, Some(("-", name))) => execute(vm, "setflag", &[name, "0"]),
        _ => execute(vm, "printflag", &[flag]),
    }
}

fn print(vm: &Connection, sections: &[Section]) -> Result<Vec<u8>> {
    let section = |(heading, command): &Section| Ok([heading.as_bytes(), &execute(vm, "jcmd", &[command])?].concat());
    Ok(sections.iter().map(section).collect::<Result<Vec<_>>>()?.join(&b'\n'))
}
