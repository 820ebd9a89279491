//! The release tarball.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{build, files_under, root, target};

pub fn run(shell: &Shell) -> Result<()> {
    let built = build(shell)?;
    let name = format!("merapi-{}-x86_64-linux", env!("CARGO_PKG_VERSION"));
    let dist = target().join("dist");
    let tree = dist.join(&name);
    shell.remove_path(&tree)?;

    let bin = shell.create_dir(tree.join("bin"))?;
    for source in files_under(&root().join("launcher/src/bin"))? {
        shell.copy_file(built.join(source.file_stem().unwrap_or_default()), &bin)?;
    }
    shell.copy_file(built.join("libjvm.so"), shell.create_dir(tree.join("lib/server"))?)?;
    for (from, to) in [("man", "share/man/man1"), ("docs", "docs")] {
        let to = shell.create_dir(tree.join(to))?;
        files_under(&root().join(from))?.iter().try_for_each(|file| shell.copy_file(file, &to))?;
    }
    for file in ["README.md", "LICENSE-APACHE", "LICENSE-MIT", "bench/README.md", "soak/README.md"] {
        shell.write_file(tree.join(file), shell.read_file(file)?)?;
    }

    let tarball = dist.join(format!("{name}.tar.gz"));
    cmd!(shell, "tar --create --gzip --owner=0 --group=0 --file {tarball} --directory {dist} {name}").quiet().run()?;
    println!("{}", tarball.display());
    Ok(())
}
