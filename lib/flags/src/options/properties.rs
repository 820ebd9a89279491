//! The system properties that the VM supplies. The class library adds the rest.

use std::env;
use std::ffi::{OsStr, OsString};
use std::mem;

use super::{ExecutionMode, Parser};
use crate::{JdkRelease, Stop, flag};

const LIBRARY_PATH: &str = "/usr/java/packages/lib:/usr/lib64:/lib64:/lib:/usr/lib";
const DEBIAN_LIBRARY_PATH: &str = "/usr/java/packages/lib:/usr/lib/x86_64-linux-gnu/jni:/lib/x86_64-linux-gnu:\
                                   /usr/lib/x86_64-linux-gnu:/usr/lib/jni:/lib:/usr/lib";
const BOOT_LIBRARY_PATH: &str = "sun.boot.library.path";

impl Parser<'_> {
    pub(super) fn put_property(&mut self, key: impl AsRef<OsStr>, value: impl Into<OsString>) {
        let (key, properties) = (key.as_ref(), &mut self.options.properties);
        match properties.iter_mut().find(|(own, _)| own == key) {
            Some(entry) => entry.1 = value.into(),
            None => properties.push((key.to_owned(), value.into())),
        }
    }

    pub(super) fn read_release(&mut self) -> Result<(), Stop> {
        let Some(home) = self.pending.java_home.clone().or_else(|| self.host.java_home.clone()) else {
            return self.invalid("Error: No JDK was found. Load libjvm.so from a Merapi home, or set MERAPI_JDK.");
        };
        self.options.jdk = JdkRelease::read(&home)
            .or_else(|error| self.invalid(format!("Error: Cannot read {}: {error}", home.join("release").display())))?;
        self.options.flags.release = self.release();
        self.options.java_home = home;
        Ok(())
    }

    /// Puts the defaults under the properties that options defined, and the VM's own facts over them.
    pub(super) fn finish_properties(&mut self) -> Result<(), Stop> {
        if self.pending.saw_reserved_property {
            self.warn(
                "Ignoring system property options whose names match the '-Djdk.module.*'. names that are reserved \
                 for internal use.",
            );
        }
        let mut boot_library_path = self.options.java_home.join("lib").into_os_string();
        if let Some(more) = self.options.property(BOOT_LIBRARY_PATH) {
            boot_library_path.extend([":".as_ref(), more.as_os_str()]);
        }
        let defaults = self.overridable_properties();
        for (key, value) in mem::replace(&mut self.options.properties, defaults) {
            self.put_property(key, value);
        }
        self.put_property(BOOT_LIBRARY_PATH, boot_library_path);
        for (key, value) in self.fixed_properties() {
            self.put_property(key, value);
        }
        Ok(())
    }

    fn overridable_properties(&self) -> Vec<(OsString, OsString)> {
        let options = &self.options;
        let mut library_path = OsString::new();
        if let Some(inherited) = &self.host.library_path {
            library_path.extend([inherited.as_os_str(), ":".as_ref()]);
        }
        library_path.push(if options.jdk.is_from_debian() { DEBIAN_LIBRARY_PATH } else { LIBRARY_PATH });
        vec![
            ("java.home".into(), options.java_home.clone().into()),
            ("java.class.path".into(), OsString::new()),
            ("java.library.path".into(), library_path),
            ("java.vm.info".into(), options.vm_info().into()),
        ]
    }

    fn fixed_properties(&self) -> Vec<(&'static str, OsString)> {
        let (options, flags) = (&self.options, &self.options.flags);
        let oops_mode = if flags.get(flag::MaxHeapSize) <= 2 << 30 { "32-bit" } else { "Zero based" };
        let mut properties = vec![
            ("java.vm.specification.name", "Java Virtual Machine Specification".into()),
            ("java.vm.specification.vendor", "Oracle Corporation".into()),
            ("java.vm.specification.version", options.jdk.feature.to_string().into()),
            ("java.vm.name", options.vm_name().into()),
            ("java.vm.vendor", "Merapi".into()),
            ("java.vm.version", options.vm_version().into()),
            ("java.vm.compressedOopsMode", oops_mode.into()),
            ("jdk.debug", "release".into()),
        ];
        if options.mode != ExecutionMode::Interpreted {
            let compilers = if options.is_client { "Client Compiler" } else { "Tiered Compilers" };
            properties.push(("sun.management.compiler", format!("Merapi 64-Bit {compilers}").into()));
        }
        if flags.is_user_set(flag::MaxDirectMemorySize) {
            properties.push(("sun.nio.MaxDirectMemorySize", flags.get(flag::MaxDirectMemorySize).to_string().into()));
        }
        if flags.is_user_set(flag::AutoBoxCacheMax) {
            properties
                .push(("java.lang.Integer.IntegerCache.high", flags.get(flag::AutoBoxCacheMax).to_string().into()));
        }
        // The entries were split at the separator, so they cannot contain it.
        if let Ok(paths) = env::join_paths(&options.boot_class_path_append)
            && !paths.is_empty()
        {
            properties.push(("jdk.boot.class.path.append", paths));
        }
        properties
    }
}
