//! `merapi cache`: shows and empties the automatic cache.

use std::fmt::Write;

use merapi_store::{Folder, SIZE_LIMIT};

use crate::Result;

fn explain(error: std::io::Error) -> String {
    format!("Error: cannot use the cache: {error}")
}

pub fn list() -> Result<String> {
    let folder = Folder::locate().map_err(explain)?;
    let entries = folder.list().map_err(explain)?;
    let mut text = format!("{:>10}  {:>10}  PROGRAM\n", "SIZE", "IDLE");
    for entry in &entries {
        let idle = format!("{} min", entry.last_used.elapsed().unwrap_or_default().as_secs() / 60);
        let program = entry.description().unwrap_or_else(|| "(unreadable)".to_owned());
        let _ = writeln!(text, "{:>9}K  {idle:>10}  {}", entry.size >> 10, program.escape_debug());
    }
    let total: u64 = entries.iter().map(|entry| entry.size).sum();
    Ok(format!("{text}{}K of {}K in {}\n", total >> 10, SIZE_LIMIT >> 10, folder.path().display()))
}

pub fn clear() -> Result<String> {
    Folder::locate().and_then(|folder| folder.trim(0)).map(|()| String::new()).map_err(explain)
}
