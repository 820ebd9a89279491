//! `jmap`: counts or dumps the objects of a running JVM.

use std::path;
use std::process::ExitCode;

use merapi::Result;
use merapi::monitoring::{execute, failure, on_each, run_tool};
use merapi_attach::Connection;

const USAGE: &str = "\
Usage:
    jmap -histo[:<options>] <pid>   Count objects by class.
    jmap -dump:<options> <pid>      Write the heap to a file, in HPROF format.
    jmap -clstats <pid>             Describe the class loaders.
    jmap -finalizerinfo <pid>       Count the objects that await finalization.

Options are separated by commas:
    live, all       Collect first, or take dead objects too (the default).
    file=<file>     Where to write; a dump needs this.
    gz=<level>      Compress the dump, at a level from 1 to 9.
    format=b, parallel=<threads>";

#[derive(Default)]
struct Options {
    live: bool,
    /// Absolute, since the JVM opens it. Empty if not given, as are the next two.
    file: String,
    gzip_level: String,
    threads: String,
}

fn main() -> ExitCode {
    run_tool(USAGE, |words| {
        let [action, vm] = words else { return Err(USAGE.to_owned()) };
        let (action, options) = action.split_once(':').unwrap_or((action, ""));
        let options = Options::parse(options)?;
        let scope = if options.live { "-live" } else { "-all" };
        let run = |command, arguments: &[&str]| on_each(vm, |vm: &Connection| execute(vm, command, arguments));
        match action {
            "-histo" => run("inspectheap", &[scope, &options.file, &options.threads]),
            "-dump" if options.file.is_empty() => Err("Error: -dump needs file=<file>".to_owned()),
            "-dump" => run("dumpheap", &[&options.file, scope, &options.gzip_level]),
            "-clstats" => run("jcmd", &["VM.classloader_stats"]),
            "-finalizerinfo" => run("jcmd", &["GC.finalizer_info"]),
            _ => Err(USAGE.to_owned()),
        }
    })
}

impl Options {
    fn parse(text: &str) -> Result<Options> {
        let mut options = Options::default();
        for option in text.split(',') {
            match option.split_once('=').unwrap_or((option, "")) {
                ("" | "all", "") | ("format", "b") => {}
                ("live", "") => options.live = true,
                ("file", file) => options.file = path::absolute(file).map_err(failure)?.display().to_string(),
                ("gz", level) => options.gzip_level = level.to_owned(),
                ("parallel", threads) => options.threads = threads.to_owned(),
                _ => return Err(format!("Error: Unknown option '{option}'\n{USAGE}")),
            }
        }
        Ok(options)
    }
}
