use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::{Duration, SystemTime};

use merapi_store::{Builder, Folder, Table, is_trusted};

#[test]
fn the_least_recently_used_entries_are_evicted() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = Folder::at(&temporary.path().join("cache")).unwrap();
    for key in 1..=3 {
        let mut builder = Builder::new(&folder.path_of(key), key, key.to_string()).unwrap();
        builder.add(&[0; 1000]);
        builder.publish(0o600).unwrap();
        let written = SystemTime::UNIX_EPOCH + Duration::from_secs(key as u64);
        File::open(folder.path_of(key)).unwrap().set_modified(written).unwrap();
    }
    folder.open(1).unwrap();
    folder.trim(2500).unwrap();
    let kept: Vec<_> = folder.list().unwrap().iter().map(|entry| entry.description().unwrap()).collect();
    assert_eq!(kept, ["1", "3"]);
}

#[test]
fn rows_with_one_key_keep_their_order() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = Folder::at(&temporary.path().join("cache")).unwrap();
    let mut builder = Builder::new(&folder.path_of(9), 9, String::new()).unwrap();
    builder.add(b"odd");
    Table::write(&mut builder, "rows", [(u128::MAX, 1u32), (5, 3), (1 << 64, 4), (5, 2)]);
    builder.publish(0o600).unwrap();
    let entry = folder.open(9).unwrap();
    let table = Table::<u32>::read(&entry, "rows").unwrap();
    assert_eq!(table.values()[table.find(5)], [3, 2]);
    assert_eq!([table.get(u128::MAX), table.get(1 << 64), table.get(6)], [Some(1), Some(4), None]);
}

#[test]
fn only_an_entry_is_replaced() {
    let temporary = tempfile::tempdir().unwrap();
    let [entry, notes, socket] = ["entry", "notes", "socket"].map(|name| temporary.path().join(name));
    let write = |path: &Path| Builder::new(path, 1, String::new()).and_then(|builder| builder.publish(0o600)).is_ok();
    fs::write(&notes, "mine").unwrap();
    UnixListener::bind(&socket).unwrap();
    assert_eq!([write(&entry), write(&entry), write(&notes), write(&socket)], [true, true, false, false]);
}

#[test]
fn nothing_is_trusted_below_another_users_folder() {
    let temporary = tempfile::tempdir().unwrap();
    let (top, home) = (temporary.path(), temporary.path().join("homes/one"));
    assert!(!is_trusted(top, &home));
    fs::create_dir_all(&home).unwrap();
    assert!(is_trusted(top, &home));
    // Only root can give a folder away.
    let is_given_away = chown(top.join("homes"), Some(54_321), None).is_ok();
    assert_eq!([is_trusted(top, &home), is_trusted(&home, &home)], [!is_given_away, true]);
}
