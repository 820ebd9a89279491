//! Keeps the man page's list of flags equal to the table. `UPDATE_MANUAL=1 cargo test -p merapi-flags` rewrites it.

use std::{env, fs};

use merapi_flags::{Audience, Effect, FlagId, Spec, Value};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../man/java.1");
const BEGIN: &str = ".\\\" Generated from the flag table by lib/flags/tests/manual.rs.\n";
const END: &str = ".\\\" End of the generated part.\n";

fn item(spec: &Spec) -> String {
    let (head, default) = match spec.default_value() {
        Value::Bool(on) => (format!("XX:\\(+-{}", spec.name), if on { "on" } else { "off" }.to_owned()),
        Value::Text(_) => (format!("XX:{}= Ns Ar text", spec.name), String::new()),
        Value::Unsigned(u64::MAX) => (format!("XX:{}= Ns Ar number", spec.name), "no limit".to_owned()),
        Value::Double(number) => (format!("XX:{}= Ns Ar number", spec.name), number.to_string()),
        number => (format!("XX:{}= Ns Ar number", spec.name), number.to_string()),
    };
    // In a man page each sentence starts a line.
    let mut item = format!(".It Fl {head}\n{}\n", textwrap::fill(&spec.help.replace(". ", ".\n"), 79));
    if !default.is_empty() && !spec.help.contains("by default") {
        item += &format!("Default: {default}.\n");
    }
    if spec.audience() == Audience::Diagnostic && !spec.name.starts_with("Unlock") {
        item += "Diagnostic.\n";
    }
    item
}

#[test]
fn the_man_page_lists_the_obeyed_flags() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (before, rest) = page.split_once(BEGIN).unwrap();
    let (listed, after) = rest.split_once(END).unwrap();
    let obeyed: String =
        FlagId::all().map(FlagId::spec).filter(|spec| spec.effect == Effect::Obeyed).map(item).collect();
    if env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(PAGE, [before, BEGIN, &obeyed, END, after].concat()).unwrap();
    } else {
        assert!(listed == obeyed, "man/java.1 is out of date; run UPDATE_MANUAL=1 cargo test -p merapi-flags");
    }
}
