//! `merapi`: installs a home, explains options, manages the cache, and watches a JVM.

use std::path::Path;
use std::process::ExitCode;

use lexopt::prelude::*;
use merapi::monitoring::watch;
use merapi::{Result, cache, explain, install};

const USAGE: &str = "\
Usage: merapi install DIR           Make DIR a home that works as JAVA_HOME
       merapi explain [OPTIONS]     Show what java would make of these options
       merapi watch [PID]           Picture a JVM's heap and compilers, live
       merapi cache list|clear      Show or empty the cache of classes and code
       merapi --version
";

fn main() -> ExitCode {
    merapi::finish(run(lexopt::Parser::from_env()))
}

fn run(mut parser: lexopt::Parser) -> Result<String> {
    let misuse = |cause: lexopt::Error| format!("Error: {cause}\n{}", USAGE.trim_end());
    match parser.next().map_err(misuse)? {
        Some(Short('h') | Long("help")) => Ok(USAGE.to_owned()),
        Some(Long("version")) => Ok(format!("merapi {}\n", env!("CARGO_PKG_VERSION"))),
        Some(Value(command)) if command == "explain" => explain::explain(parser.raw_args().map_err(misuse)?),
        Some(Value(command)) if command == "install" => match parser.raw_args().map_err(misuse)?.as_slice() {
            [folder] if merapi_flags::after(folder, "-").is_none() => install::install(Path::new(folder)),
            _ => Err(misuse("install takes one folder".into())),
        },
        Some(Value(command)) if command == "watch" => match parser.raw_args().map_err(misuse)?.as_slice() {
            [] => watch::watch(None),
            [name] => watch::watch(Some(&name.to_string_lossy())),
            _ => Err(misuse("watch takes one process".into())),
        },
        Some(Value(command)) if command == "cache" => match parser.raw_args().map_err(misuse)?.as_slice() {
            [action] if action == "list" => cache::list(),
            [action] if action == "clear" => cache::clear(),
            _ => Err(misuse("cache takes list or clear".into())),
        },
        Some(other) => Err(misuse(other.unexpected())),
        None => Err(misuse("no command was given".into())),
    }
}
