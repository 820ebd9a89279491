//! Boots the VM and has the class library's launcher helper do what the command line asks.

use std::ffi::{CStr, OsStr};

use super::Launch;
use super::command::{Action, Mode};
use super::jni::{Jvm, Object, Thrown, Value};

pub(super) const HELPER: &CStr = c"sun/launcher/LauncherHelper";

/// Returns the exit status, once the VM has shut down.
pub(super) fn run(launch: &Launch) -> crate::Result<i32> {
    let jvm = Jvm::create(&launch.vm, launch.command.vm_options.iter().map(|option| option.text.as_os_str()))?;
    let status = Session { jvm: &jvm, launch }.act().unwrap_or(1);
    jvm.destroy();
    Ok(status)
}

struct Session<'a> {
    jvm: &'a Jvm,
    launch: &'a Launch,
}

impl Session<'_> {
    fn act(&self) -> Result<i32, Thrown> {
        let command = &self.launch.command;
        if let Some(option) = &command.show_settings {
            let [initial, max, stack] = command.stated_sizes.map(|size| Value::Long(size.cast_signed()));
            self.helper(
                c"showSettings",
                c"(ZLjava/lang/String;JJJ)V",
                &[Value::Boolean(true), self.text(option)?, initial, max, stack],
            )?;
        }
        if let Some(to_stderr) = command.show_version.filter(|_| !matches!(command.action, Action::Version { .. })) {
            self.print_version(to_stderr)?;
        }
        match &command.action {
            Action::Run { mode, what } => self.run_main(*mode, what)?,
            Action::Version { to_stderr } => self.print_version(*to_stderr)?,
            Action::Usage { to_stderr, status } => return self.print_usage(*to_stderr).map(|()| *status),
            Action::ExtraUsage { to_stderr } => {
                self.helper(c"printXUsageMessage", c"(Z)V", &[Value::Boolean(*to_stderr)])?
            }
            Action::ListModules => self.helper(c"listModules", c"()V", &[])?,
            Action::DescribeModule(name) => {
                self.helper(c"describeModule", c"(Ljava/lang/String;)V", &[self.text(name)?])?
            }
            Action::ValidateModules => {}
        }
        Ok(0)
    }

    fn run_main(&self, mode: Mode, what: &OsStr) -> Result<(), Thrown> {
        let arguments = [Value::Boolean(true), Value::Int(mode as i32), self.text(what)?];
        let class = self.call(HELPER, c"checkAndLoadMain", c"(ZILjava/lang/String;)Ljava/lang/Class;", &arguments)?;
        if !self.launch.command.dry_run {
            let arguments = Value::Object(self.jvm.strings(&self.launch.command.program_arguments)?);
            // SAFETY: the helper returned a class, and the argument is an array of strings.
            unsafe { self.jvm.call(class, c"main", c"([Ljava/lang/String;)V", &[arguments])? };
        }
        Ok(())
    }

    fn print_version(&self, to_stderr: bool) -> Result<(), Thrown> {
        self.call(c"java/lang/VersionProps", c"print", c"(Z)V", &[Value::Boolean(to_stderr)]).map(drop)
    }

    fn print_usage(&self, to_stderr: bool) -> Result<(), Thrown> {
        const TWO_STRINGS: &CStr = c"(Ljava/lang/String;Ljava/lang/String;)V";
        self.helper(c"initHelpMessage", c"(Ljava/lang/String;)V", &[self.text("java")?])?;
        for (name, alias_of) in self.launch.jvm_cfg.choices() {
            let method = if alias_of.is_some() { c"appendVmSynonymMessage" } else { c"appendVmSelectMessage" };
            self.helper(method, TWO_STRINGS, &[self.text(format!("-{name}"))?, self.text(alias_of.unwrap_or(name))?])?;
        }
        self.helper(c"printHelpMessage", c"(Z)V", &[Value::Boolean(to_stderr)])
    }

    fn helper(&self, name: &CStr, descriptor: &CStr, arguments: &[Value]) -> Result<(), Thrown> {
        self.call(HELPER, name, descriptor, arguments).map(drop)
    }

    fn call(&self, class: &CStr, name: &CStr, descriptor: &CStr, arguments: &[Value]) -> Result<Object, Thrown> {
        // SAFETY: every call in this file writes its arguments beside the descriptor that they fit.
        unsafe { self.jvm.call(self.jvm.class(class)?, name, descriptor, arguments) }
    }

    fn text(&self, text: impl AsRef<OsStr>) -> Result<Value, Thrown> {
        self.jvm.string(text.as_ref()).map(Value::Object)
    }
}
