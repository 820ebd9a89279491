//! The JDK's tools that are written in Java. `java` runs one when it is called by the tool's name, or through a
//! link that leads to that name.

use std::env;
use std::ffi::{OsStr, OsString};

use merapi_flags::after;

use super::arguments::{Argument, Origin};
use super::class_path::expand_wildcards;
use super::joined;
use crate::Result;
use crate::home::Home;

pub struct Tool {
    name: &'static str,
    main: &'static str,
    vm_options: &'static [&'static str],
}

const ALL_MODULES: &str = "--add-modules=ALL-DEFAULT";

const fn tool(name: &'static str, main: &'static str, vm_options: &'static [&'static str]) -> Tool {
    Tool { name, main, vm_options }
}

const TOOLS: &[Tool] = &[
    tool("jar", "jdk.jartool/sun.tools.jar.Main", &[]),
    tool("jarsigner", "jdk.jartool/sun.security.tools.jarsigner.Main", &[]),
    tool("javac", "jdk.compiler/com.sun.tools.javac.Main", &[ALL_MODULES]),
    tool("javadoc", "jdk.javadoc/jdk.javadoc.internal.tool.Main", &[ALL_MODULES]),
    tool("javap", "jdk.jdeps/com.sun.tools.javap.Main", &[]),
    tool(
        "jconsole",
        "jdk.jconsole/sun.tools.jconsole.JConsole",
        &[
            ALL_MODULES,
            "--add-opens=java.base/java.io=jdk.jconsole",
            "-Djconsole.showOutputViewer",
            "-Djdk.attach.allowAttachSelf=true",
        ],
    ),
    tool("jdb", "jdk.jdi/com.sun.tools.example.debug.tty.TTY", &[]),
    tool("jdeprscan", "jdk.jdeps/com.sun.tools.jdeprscan.Main", &[]),
    tool("jdeps", "jdk.jdeps/com.sun.tools.jdeps.Main", &[]),
    tool("jfr", "jdk.jfr/jdk.jfr.internal.tool.Main", &[]),
    tool("jhsdb", "jdk.hotspot.agent/sun.jvm.hotspot.SALauncher", &[]),
    tool("jimage", "jdk.jlink/jdk.tools.jimage.Main", &[]),
    tool("jlink", "jdk.jlink/jdk.tools.jlink.internal.Main", &[ALL_MODULES]),
    tool("jmod", "jdk.jlink/jdk.tools.jmod.Main", &[]),
    tool("jnativescan", "jdk.jdeps/com.sun.tools.jnativescan.Main", &[]),
    tool("jpackage", "jdk.jpackage/jdk.jpackage.main.Main", &[]),
    tool("jrunscript", "java.scripting/com.sun.tools.script.shell.Main", &[ALL_MODULES]),
    tool("jshell", "jdk.jshell/jdk.internal.jshell.tool.JShellToolProvider", &[]),
    tool("jstatd", "jdk.jstatd/sun.tools.jstatd.Jstatd", &[]),
    tool("jwebserver", "jdk.httpserver/sun.net.httpserver.simpleserver.JWebServer", &[]),
    tool("keytool", "java.base/sun.security.tools.keytool.Main", &[]),
    tool("rmiregistry", "java.rmi/sun.rmi.registry.RegistryImpl", &[]),
    tool("serialver", "jdk.compiler/sun.tools.serialver.SerialVer", &[]),
];

impl Tool {
    pub fn names() -> impl Iterator<Item = &'static str> {
        TOOLS.iter().map(|tool| tool.name)
    }

    pub(super) fn named(name: &OsStr) -> Option<&'static Tool> {
        TOOLS.iter().find(|tool| name == tool.name)
    }

    /// The arguments with which `java` runs the tool. Those that start with `-J` go to the VM.
    pub(super) fn arguments(&self, given: impl Iterator<Item = OsString>, home: &mut Home) -> Result<Vec<Argument>> {
        // These two build run-time images from the home's files, which must be the JDK's own.
        if ["jlink", "jpackage"].contains(&self.name) {
            home.path.clone_from(&home.jdk.path);
        }
        let mut options = vec![Argument::implied(joined("-Dapplication.home=", &home.path))];
        if let Some(class_path) = env::var_os("CLASSPATH") {
            options.push(Argument::implied(joined("-Denv.class.path=", expand_wildcards(&class_path))));
        }
        options.extend(self.vm_options.iter().map(Argument::implied));

        let mut own = Vec::<OsString>::new();
        for text in given {
            let follows_class_path = own
                .last()
                .is_some_and(|last| ["-cp", "-classpath", "--class-path"].iter().any(|option| last == option));
            match (after(&text, "-J"), after(&text, "--class-path=")) {
                (Some(option), _) if option.is_empty() => {
                    return Err("Error: The -J option should not be followed by a space.".to_owned());
                }
                (Some(option), _) => options.push(Argument { text: option.to_owned(), origin: Origin::CommandLine }),
                (_, Some(class_path)) => own.push(joined("--class-path=", expand_wildcards(class_path))),
                _ if follows_class_path => own.push(expand_wildcards(&text)),
                _ => own.push(text),
            }
        }
        options.extend(["-m", self.main].map(Argument::implied));
        options.extend(own.into_iter().map(|text| Argument { text, origin: Origin::CommandLine }));
        Ok(options)
    }
}
