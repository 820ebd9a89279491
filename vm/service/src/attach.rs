//! The attach listener. Most of its operations are other names for diagnostic commands.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use merapi_attach::{Listener, Reply, Request};
use merapi_flags::{flag, log};
use merapi_perfdata::TEMPORARY_FOLDER;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{JavaResult, Thread, hooks};
use parking_lot::Mutex;

use crate::{commands, flags, heap_dump, histogram};

static SOCKET: Mutex<Option<PathBuf>> = Mutex::new(None);

pub fn is_allowed() -> bool {
    !flags().get(flag::DisableAttachMechanism)
}

/// Starts a listener, unless one is reachable. Cleaners of `/tmp` delete the sockets of long-running VMs.
pub fn listen(thread: &mut Thread) -> JavaResult<()> {
    let mut socket = SOCKET.lock();
    if !is_allowed() || socket.as_ref().is_some_and(|path| path.exists()) {
        return Ok(());
    }
    let listener = match Listener::bind(TEMPORARY_FOLDER.as_ref()) {
        Ok(listener) => listener,
        Err(error) => {
            log::warning!([Attach], "Cannot listen in {TEMPORARY_FOLDER}: {error}");
            return Ok(());
        }
    };
    *socket = Some(listener.path().to_owned());
    drop(socket);
    lifecycle::start_service(thread, "Attach Listener", move |thread| {
        while let Ok(call) = thread.blocked(|| listener.accept()) {
            let reply = thread.scope(|thread| answer(thread, &call.request));
            call.reply(reply);
        }
        remove_socket();
    })
}

pub fn remove_socket() {
    if let Some(path) = SOCKET.lock().take() {
        let _ = fs::remove_file(path);
    }
}

pub fn load_agent(thread: &mut Thread, library: &str, is_path: bool, options: &str) -> commands::Outcome {
    if !flags().get(flag::EnableDynamicAgentLoading) {
        return Err(
            "Dynamic agent loading is not enabled. Use -XX:+EnableDynamicAgentLoading to launch target VM.".to_owned()
        );
    }
    let status = hooks::natives().attach_agent(thread, library, is_path, options)?;
    Ok(format!("return code: {status}\n"))
}

fn answer(thread: &mut Thread, request: &Request) -> Reply {
    let [first, second, third] = &request.arguments;
    match request.command.as_str() {
        // `jcmd` prints a failure like any other output.
        "jcmd" => Ok(commands::execute(thread, first)
            .unwrap_or_else(|cause| format!("java.lang.IllegalArgumentException: {cause}\n"))),
        "threaddump" => commands::execute(thread, if first.contains('l') { "Thread.print -l" } else { "Thread.print" }),
        "inspectheap" => {
            let text = if first == "-all" { histogram::of_all(thread) } else { histogram::of_live(thread) };
            if second.is_empty() { Ok(text) } else { save_histogram(second, &text) }
        }
        "load" => load_agent(thread, first, second == "true", third),
        "dumpheap" => heap_dump::operation(thread, &request.arguments),
        "properties" => commands::execute(thread, "VM.system_properties"),
        "agentProperties" => commands::serialized_properties(thread, "serializeAgentPropertiesToByteArray"),
        "printflag" => {
            Ok(flags().find(first).map_or_else(|| format!("no such flag '{first}'"), |id| flags().as_option(id)) + "\n")
        }
        "setflag" => commands::set_flag(first, second),
        other => Err(format!("Operation {other} not recognized!")),
    }
    .map(String::into_bytes)
}

fn save_histogram(path: &str, text: &str) -> commands::Outcome {
    let saved = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    saved
        .map(|()| format!("Heap inspection file created: {path}\n"))
        .map_err(|error| format!("Cannot create {path}: {error}"))
}
