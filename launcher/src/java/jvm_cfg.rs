//! `jvm.cfg`: which options name a VM, and which VM each stands for.

use std::path::PathBuf;
use std::{fs, io};

use crate::Result;
use crate::home::{DEFAULT_JVM_CFG, Home};

const ALTERNATE_VM: &str = "-XXaltjvm=";

#[derive(Debug, PartialEq, Eq)]
pub enum Vm {
    Server,
    Client,
    Library { name: String, path: PathBuf },
}

#[derive(Debug, PartialEq, Eq)]
enum Rule {
    Known,
    Ignore,
    Warn,
    Error,
    AliasedTo(String),
}

pub struct JvmCfg {
    /// Names without their dash. Never empty.
    entries: Vec<(String, Rule)>,
}

impl JvmCfg {
    pub fn load(home: &Home) -> Result<JvmCfg> {
        let path = home.path.join("lib/jvm.cfg");
        let text = match fs::read(&path) {
            // The JDK's own file describes the JDK's VMs.
            _ if home.is_plain_jdk() => DEFAULT_JVM_CFG.to_owned(),
            Ok(bytes) => String::from_utf8_lossy(merapi_flags::without_bom(&bytes)).into_owned(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => DEFAULT_JVM_CFG.to_owned(),
            Err(error) => return Err(format!("Error: could not open `{}': {error}", path.display())),
        };
        let mut entries = Vec::new();
        for (index, line) in text.lines().enumerate() {
            match parse_line(line) {
                Ok(entry) => entries.extend(entry),
                Err(fault) => eprintln!("Warning: {fault} on line {} of `{}'", index + 1, path.display()),
            }
        }
        if entries.is_empty() {
            return Err(format!("Error: no known VMs. (check for corrupt jvm.cfg file `{}')", path.display()));
        }
        Ok(JvmCfg { entries })
    }

    pub fn selects(&self, option: &str) -> bool {
        option.starts_with(ALTERNATE_VM) || self.rule(&option[1..]).is_some()
    }

    pub fn resolve(&self, selector: Option<&str>, home: &Home) -> Result<Vm> {
        let name = match selector {
            Some(option) => option.strip_prefix(ALTERNATE_VM).map_or_else(|| self.follow(&option[1..]), Ok)?,
            None => self.default_name(),
        };
        Ok(match name {
            "server" => Vm::Server,
            "client" => Vm::Client,
            _ if name.contains('/') => {
                Vm::Library { name: name.to_owned(), path: PathBuf::from(name).join("libjvm.so") }
            }
            _ => Vm::Library { name: name.to_owned(), path: home.path.join("lib").join(name).join("libjvm.so") },
        })
    }

    /// For the usage text: each name but the default that selects a VM, with the name that it is an alias of.
    pub(super) fn choices(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.entries.iter().skip(1).filter_map(|(name, rule)| match rule {
            Rule::Known => Some((name.as_str(), None)),
            Rule::AliasedTo(other) => Some((name.as_str(), Some(other.as_str()))),
            _ => None,
        })
    }

    fn follow<'a>(&'a self, mut name: &'a str) -> Result<&'a str> {
        for _ in 0..=self.entries.len() {
            match self.rule(name).ok_or(format!("Error: Unable to resolve VM alias -{name}"))? {
                Rule::Known => return Ok(name),
                Rule::AliasedTo(other) => name = other,
                Rule::Error => return Err(format!("Error: {name} VM not supported")),
                Rule::Ignore => return Ok(self.default_name()),
                Rule::Warn => {
                    eprintln!("Warning: {name} VM not supported; {} VM will be used", self.default_name());
                    return Ok(self.default_name());
                }
            }
        }
        Err("Error: Corrupt jvm.cfg file; cycle in alias list.".to_owned())
    }

    fn default_name(&self) -> &str {
        &self.entries[0].0
    }

    fn rule(&self, name: &str) -> Option<&Rule> {
        self.entries.iter().find(|(own, _)| own == name).map(|(_, rule)| rule)
    }
}

fn parse_line(line: &str) -> std::result::Result<Option<(String, Rule)>, &'static str> {
    let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
    let Some(option) = words.next() else { return Ok(None) };
    let name = option.strip_prefix('-').ok_or("No leading -")?;
    let rule = match words.next().ok_or("Missing VM type")? {
        "KNOWN" => Rule::Known,
        "IGNORE" => Rule::Ignore,
        "WARN" => Rule::Warn,
        "ERROR" => Rule::Error,
        "ALIASED_TO" => {
            Rule::AliasedTo(words.next().ok_or("Missing VM type alias")?.trim_start_matches('-').to_owned())
        }
        "IF_SERVER_CLASS" => return Ok(None),
        _ => return Err("Unknown VM type"),
    };
    Ok(Some((name.to_owned(), rule)))
}
