//! The flags as text, in HotSpot's columns, which other programs parse.

use crate::{FlagId, Flags, Origin, Type, Value};

impl Flags {
    /// The unlocked flags, sorted by name.
    pub fn visible(&self) -> Vec<FlagId> {
        let mut ids: Vec<_> = FlagId::all().filter(|&id| self.is_unlocked(id) && id.exists_in(self.release)).collect();
        ids.sort_by_key(|id| id.spec().name);
        ids
    }

    /// What `-XX:+PrintFlagsFinal` prints.
    pub fn table(&self) -> String {
        let row = |id: FlagId| {
            let spec = id.spec();
            let value = self.value(id).to_string();
            let lines = value.split('\n').collect::<Vec<_>>();
            let (last, earlier) = lines.split_last().unwrap_or((&"", &[]));
            let earlier: String =
                earlier.iter().map(|line| format!("{line}\n{:>9} {:<40}+= ", "", spec.name)).collect();
            format!(
                "{:>9} {:<40} = {earlier}{last:<30} {:>20} {}\n",
                id.type_in(self.release),
                spec.name,
                kind(id),
                self.origin_column(id)
            )
        };
        "[Global flags]\n".to_owned() + &self.visible().into_iter().map(row).collect::<String>()
    }

    /// What `-XX:+PrintFlagsRanges` prints.
    pub fn ranges(&self) -> String {
        let row = |id: FlagId| {
            let spec = id.spec();
            let (min, max) = spec.range().map(|(min, max)| (min.to_string(), max.to_string())).unwrap_or_default();
            let (kind, origin) = (kind(id), self.origin_column(id));
            format!(
                "{:>9} {:<50} [ {min:<25} ... {max:>25} ] {kind:>36} {origin}\n",
                id.type_in(self.release),
                spec.name
            )
        };
        let numeric = self.visible().into_iter().filter(|id| id.spec().ty != Type::bool && !id.spec().ty.is_text());
        "[Global flags ranges]\n".to_owned() + &numeric.map(row).collect::<String>()
    }

    /// What `-XX:+PrintCommandLineFlags` prints, without the newline: each flag that was set, and a space.
    pub fn command_line(&self) -> String {
        let changed = self.visible().into_iter().filter(|&id| self.origin(id) != Origin::Default);
        changed.map(|id| self.as_option(id) + " ").collect()
    }

    /// The option that gives the flag its current value.
    pub fn as_option(&self, id: FlagId) -> String {
        let name = id.spec().name;
        match self.value(id) {
            Value::Bool(on) => format!("-XX:{}{name}", if on { '+' } else { '-' }),
            value => format!("-XX:{name}={}", value.to_string().replace('\n', &format!(" -XX:{name}="))),
        }
    }

    fn origin_column(&self, id: FlagId) -> String {
        match self.origin(id) {
            Origin::Ergonomic if self.is_user_set(id) => "{command line, ergonomic}".to_owned(),
            origin => format!("{{{origin}}}"),
        }
    }
}

fn kind(id: FlagId) -> String {
    format!("{{{}}}", id.spec().kind)
}
