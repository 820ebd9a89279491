//! The heap's objects, counted by class.

use std::fmt::Write;

use merapi_runtime::gc::{self, Cause};
use merapi_runtime::safepoint::while_stopped;
use merapi_runtime::{Thread, objects};
use rustc_hash::FxHashMap;

/// After a full collection.
pub fn of_live(thread: &mut Thread) -> String {
    gc::collect(thread, Cause::HeapInspection);
    of_all(thread)
}

pub fn of_all(thread: &mut Thread) -> String {
    let mut rows = while_stopped(thread, |thread, stopped| {
        let mut classes = FxHashMap::default();
        gc::walk(stopped, |object| {
            thread.scope(|thread| {
                let object = thread.handle_raw(object);
                let (count, bytes) = classes.entry(object.class()).or_insert((0usize, 0usize));
                (*count, *bytes) = (*count + 1, *bytes + objects::size_of(object));
            });
        });
        classes.into_iter().map(|(class, (count, bytes))| (bytes, count, class.external_name())).collect::<Vec<_>>()
    });
    rows.sort_by(|a, b| b.cmp(a));
    let mut text = format!(" num     #instances         #bytes  class name\n{}\n", "-".repeat(55));
    for (index, (bytes, count, name)) in rows.iter().enumerate() {
        let _ = writeln!(text, "{:4}: {count:13} {bytes:14}  {name}", index + 1);
    }
    let (bytes, count) = rows.iter().fold((0, 0), |sum, row| (sum.0 + row.0, sum.1 + row.1));
    text + &format!("Total {count:13} {bytes:14}\n")
}
