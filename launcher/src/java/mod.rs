//! The `java` launcher: gathers arguments, picks a VM, and runs the main class on it.

mod argfile;
pub mod arguments;
mod class_path;
pub mod command;
mod jni;
pub mod jvm_cfg;
pub mod protocol;
mod run;
mod splash;
pub mod tools;

use std::ffi::{OsStr, OsString, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{env, process, thread};

use merapi_flags::VmOptions;

use self::arguments::Argument;
use self::command::Command;
use self::jvm_cfg::{JvmCfg, Vm};
use self::tools::Tool;
use crate::Result;
use crate::home::{self, Home};

/// Room on the main thread, beyond `-Xss`, for the VM's shadow zone and the launcher's own frames.
const STACK_RESERVE: usize = (128 + 16) << 10;

/// Returns only if the VM could not be started.
pub fn main() -> c_int {
    let failure = launch().unwrap_err();
    eprintln!("{failure}");
    1
}

fn launch() -> Result<!> {
    let mut home = Home::locate()?;
    let given = env::args_os().skip(1);
    let arguments = match home::invoked_paths().find_map(|path| Tool::named(path.file_name()?)) {
        Some(tool) => tool.arguments(given, &mut home)?,
        None => arguments::gather(given)?,
    };
    let launch = Launch::prepare(arguments, &home)?;
    if let Some(to_stderr) = launch.command.full_version {
        let version = &home.jdk.release.runtime_version;
        if to_stderr {
            eprintln!("openjdk full version \"{version}\"")
        } else {
            println!("openjdk {version}")
        }
        process::exit(0);
    }
    launch.command.check_jar()?;

    // The process's first thread has a stack that cannot be sized.
    let main = thread::Builder::new().stack_size(launch.command.stack_size + STACK_RESERVE);
    let main = main.spawn(move || run::run(&launch).map(|status| process::exit(status)));
    let main = main.map_err(|error| format!("Error: Cannot create the main thread: {error}"))?;
    main.join().unwrap_or_else(|_| Err("Error: The main thread panicked.".to_owned()))
}

/// All that is decided before a VM exists.
pub struct Launch {
    pub command: Command,
    pub vm: Vm,
    jvm_cfg: JvmCfg,
    jdk: PathBuf,
    protocol: &'static protocol::Protocol,
}

impl Launch {
    pub fn prepare(arguments: Vec<Argument>, home: &Home) -> Result<Launch> {
        let jvm_cfg = JvmCfg::load(home)?;
        let mut command = Command::parse(arguments, home.jdk.protocol, |option| jvm_cfg.selects(option))?;
        let vm = jvm_cfg.resolve(command.vm_selector.as_deref(), home)?;
        if !matches!(vm, Vm::Library { .. }) {
            command.vm_options.insert(0, Argument::implied(joined("-Djava.home=", &home.path)));
        }
        if vm == Vm::Client {
            command.vm_options.push(Argument::implied(VmOptions::CLIENT_OPTION));
        }
        Ok(Launch { command, vm, jvm_cfg, jdk: home.jdk.path.clone(), protocol: home.jdk.protocol })
    }
}

fn joined(prefix: &str, rest: impl AsRef<OsStr>) -> OsString {
    let mut text = OsString::from(prefix);
    text.push(rest);
    text
}

fn starts_with(text: &OsStr, prefix: &str) -> bool {
    text.as_bytes().starts_with(prefix.as_bytes())
}
