//! Boots the VM and has the class library's launcher helper do what the command line asks.

use std::ffi::{CStr, OsStr};

use super::Launch;
use super::command::{Action, Mode};
use super::jni::{Jvm, Object, Thrown, Value};
use super::protocol::MainKind;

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
            Action::ConciseUsage => {
                return self.helper(c"printConciseUsageMessage", c"(Z)V", &[Value::Boolean(true)]).map(|()| 1);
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
        super::splash::show(self.jvm, self.launch, mode, what);
        let arguments = [Value::Boolean(true), Value::Int(mode as i32), self.text(what)?];
        let class = self.call(HELPER, c"checkAndLoadMain", c"(ZILjava/lang/String;)Ljava/lang/Class;", &arguments)?;
        if self.launch.command.dry_run {
            return Ok(());
        }
        let (is_static, takes_arguments) = self.main_kind()?;
        let strings = takes_arguments.then(|| self.jvm.strings(&self.launch.command.program_arguments)).transpose()?;
        let (descriptor, strings) =
            (if takes_arguments { c"([Ljava/lang/String;)V" } else { c"()V" }, strings.map(Value::Object));
        // SAFETY: the helper returned a class, and the argument is an array of strings.
        unsafe {
            if is_static {
                self.jvm.call(class, c"main", descriptor, strings.as_slice()).map(drop)
            } else {
                self.jvm
                    .invoke(self.jvm.construct(class, c"()V", &[])?, c"main", descriptor, strings.as_slice())
                    .map(drop)
            }
        }
    }

    /// Whether the `main` that the helper found is static, and whether it takes arguments.
    fn main_kind(&self) -> Result<(bool, bool), Thrown> {
        const WITHOUT_ARGUMENTS: i32 = 1;
        const OF_INSTANCE: i32 = 2;
        let read = |name, descriptor| self.jvm.static_number(HELPER, name, descriptor);
        Ok(match self.launch.protocol.main_kind {
            MainKind::Classic => (true, true),
            MainKind::Bits => {
                read(c"mainType", c"I").map(|bits| (bits & OF_INSTANCE == 0, bits & WITHOUT_ARGUMENTS == 0))?
            }
            MainKind::Booleans => (read(c"isStaticMain", c"Z")? != 0, read(c"noArgMain", c"Z")? == 0),
        })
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
