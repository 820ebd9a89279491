//! `jps`: lists the JVMs that publish counters.

use std::process::ExitCode;

use lexopt::prelude::*;
use merapi_attach::Process;
use merapi_perfdata::Counters;

const USAGE: &str = "\
usage: jps [--help]
       jps [-q] [-mlvV] [localhost]

    -q   Print only process ids.
    -m   Print the program's arguments.
    -l   Print the main class's package, or the jar's path.
    -v   Print the VM's options.
    -V   Print the VM's options from its flags file.
";

#[derive(Default)]
struct Options {
    help: bool,
    quiet: bool,
    long_names: bool,
    program_arguments: bool,
    vm_options: bool,
    flags_file: bool,
}

fn main() -> ExitCode {
    let options = Options::parse().map_err(|error| format!("{error}\n{}", USAGE.trim_end()));
    merapi::finish(options.map(|options| {
        if options.help {
            return USAGE.to_owned();
        }
        Process::all_with_counters().iter().map(|(process, counters)| options.line(process, counters)).collect()
    }))
}

impl Options {
    fn parse() -> Result<Options, lexopt::Error> {
        let (mut options, mut parser) = (Options::default(), lexopt::Parser::from_env());
        loop {
            // `-J` passes options to the VM of the JDK's jps. There is none here.
            if parser
                .try_raw_args()
                .and_then(|mut rest| rest.next_if(|text| merapi_flags::after(text, "-J").is_some()))
                .is_some()
            {
                continue;
            }
            match parser.next()? {
                None => return Ok(options),
                Some(Short('h' | '?') | Long("help")) => return Ok(Options { help: true, ..options }),
                Some(Short('q')) => options.quiet = true,
                Some(Short('l')) => options.long_names = true,
                Some(Short('m')) => options.program_arguments = true,
                Some(Short('v')) => options.vm_options = true,
                Some(Short('V')) => options.flags_file = true,
                Some(Value(host)) if host == "localhost" => {}
                Some(Value(host)) => {
                    return Err(format!("cannot list JVMs on {}: only localhost is supported", host.display()).into());
                }
                Some(Short(letter)) => return Err(format!("illegal argument: -{letter}").into()),
                Some(Long(name)) => return Err(format!("illegal argument: --{name}").into()),
            }
        }
    }

    fn line(&self, process: &Process, counters: &Counters) -> String {
        if self.quiet {
            return format!("{}\n", process.pid);
        }
        let command = merapi::monitoring::java_command(counters);
        let (main, arguments) = command.split_once(' ').unwrap_or((command, ""));
        let details = [
            self.program_arguments.then_some(arguments),
            counters.text("java.rt.vmArgs").filter(|_| self.vm_options),
            counters.text("java.rt.vmFlags").filter(|_| self.flags_file),
        ];
        let details: String =
            details.into_iter().flatten().filter(|text| !text.is_empty()).flat_map(|text| [" ", text]).collect();
        format!("{} {}{details}\n", process.pid, if self.long_names { main } else { short_name(main) })
    }
}

/// A class without its module and package, or a jar without its folder.
fn short_name(main: &str) -> &str {
    let name = main.rsplit('/').next().unwrap_or(main);
    if name.ends_with(".jar") { name } else { name.rsplit('.').next().unwrap_or(name) }
}
