//! The files that the workloads read: parts of the JDK's sources, and seeded XML.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use fastrand::Rng;
use xshell::{Shell, cmd};

use crate::{debian, files_under};

const WORDS: [&str; 29] = [
    "amber", "basalt", "cedar", "delta", "ember", "fjord", "garnet", "harbour", "indigo", "juniper", "kestrel",
    "lantern", "meadow", "nickel", "orchid", "pepper", "quartz", "raven", "saffron", "timber", "umber", "violet",
    "walnut", "xenon", "yarrow", "zephyr", "café", "naïve", "Ωmega",
];

/// Moved to other packages, the JDK's internal code compiles as an ordinary project.
const RENAMES: &[(&str, &str)] = &[
    ("com.sun.org.apache", "bench.apache"),
    ("com.sun.java_cup", "bench.cup"),
    ("com.sun.xml.internal", "bench.stax"),
    ("jdk.xml.internal", "bench.xml"),
    ("com.sun.tools.classfile", "bench.classfile"),
];

pub fn generate(shell: &Shell, folder: &Path) -> Result<()> {
    // Only the modules, which javac compiles, must be those of the JDK that runs.
    let jdk_17 = Path::new(debian::JDK_17_HOME);
    unpack(shell, jdk_17, &folder.join("classfile"), "jdk.jdeps", &["com/sun/tools/classfile"], RENAMES)?;
    unpack(shell, jdk_17, &folder.join("xml"), "java.xml", &["com/sun", "jdk/xml"], RENAMES)?;
    for module in ["java.net.http", "jdk.jfr"] {
        unpack(shell, &debian::jdk(), &folder.join("modules").join(module), module, &[""], &[])?;
    }
    unpack(shell, jdk_17, &folder.join("text"), "java.base", &["java/"], &[])?;
    write_orders(&folder.join("orders-small.xml"), 400)?;
    write_orders(&folder.join("orders-other.xml"), 250)?;
    write_orders(&folder.join("orders-large.xml"), 7000)
}

fn unpack(
    shell: &Shell,
    jdk: &Path,
    to: &Path,
    module: &str,
    folders: &[&str],
    renames: &[(&str, &str)],
) -> Result<()> {
    let scratch = shell.create_temp_dir()?;
    let _in_scratch = shell.push_dir(scratch.path());
    let (jar, sources) = (jdk.join("bin/jar"), jdk.join("lib/src.zip"));
    let prefixes = folders.iter().map(|folder| format!("{module}/{folder}"));
    cmd!(shell, "{jar} xf {sources} {prefixes...}").quiet().run()?;

    let unpacked = scratch.path().join(module);
    for file in files_under(&unpacked)?.iter().filter(|file| file.extension().is_some_and(|it| it == "java")) {
        let (mut name, mut text) = (file.strip_prefix(&unpacked)?.display().to_string(), shell.read_file(file)?);
        for (old, new) in renames {
            name = name.replace(&old.replace('.', "/"), &new.replace('.', "/"));
            text = text.replace(old, new);
        }
        // The one user of a class that the JDK does not export.
        if name.ends_with("/TemplatesImpl.java") {
            text = text.replace("import jdk.internal.module.Modules;", "").replace(" Modules.", " // Modules.");
        }
        shell.write_file(to.join(name), text)?;
    }
    Ok(())
}

fn write_orders(path: &Path, count: u64) -> Result<()> {
    let (mut rng, mut word_rng) = (Rng::with_seed(count), Rng::with_seed(!count));
    let mut words = |length| (0..length).map(|_| WORDS[word_rng.usize(..WORDS.len())]).collect::<Vec<_>>().join(" ");
    let mut out = BufWriter::new(File::create(path)?);
    let customers = count / 8;
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<shop>")?;
    for id in 0..customers {
        let region = WORDS[rng.usize(..12)];
        writeln!(out, r#"<customer id="c{id}" region="{region}"><name>{} {id}</name></customer>"#, words(2))?;
    }
    for id in 0..count {
        let date = format!("{}-{:02}-{:02}", rng.u32(2015..2023), rng.u32(1..=12), rng.u32(1..=28));
        writeln!(out, r#"<order id="{id}" customer="c{}" date="{date}">"#, rng.u64(..customers))?;
        for _ in 0..rng.u32(1..=5) {
            let (sku, quantity, cents) = (rng.u32(..300), rng.u32(1..=9), rng.u32(..90_000));
            writeln!(out, r#" <item sku="s{sku}" qty="{quantity}" cents="{cents}">{}</item>"#, words(3))?;
        }
        writeln!(out, " <note>{} <em>{}</em> &amp; {}</note></order>", words(4), words(1), words(5))?;
    }
    writeln!(out, "</shop>")?;
    Ok(out.flush()?)
}
