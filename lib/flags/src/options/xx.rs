//! `-XX` options.

use super::{Parser, Subject};
use crate::table::retired::{Retirement, retirement};
use crate::{Audience, Effect, FlagId, Origin, Stop, Stream, Type, Value, flag};

/// How alike a name and a flag must be for the flag to be suggested.
const SUGGESTION_SIMILARITY: f64 = 0.7;

impl Parser<'_> {
    /// Applies `+Name`, `-Name`, `Name=value` or `Name:=value`.
    pub(super) fn apply_flag(&mut self, setting: &str, origin: Origin) -> Result<(), Stop> {
        let (sign, unsigned) = match setting.split_at_checked(1) {
            Some((sign @ ("+" | "-"), rest)) => (Some(sign == "+"), rest),
            _ => (None, setting),
        };
        let (name, rest) = unsigned.split_at(unsigned.find([':', '=']).unwrap_or(unsigned.len()));
        let (text, appends) =
            rest.strip_prefix(":=").map_or((rest.strip_prefix('='), true), |text| (Some(text), false));
        // The flight recorder's two flags also take their value after a colon.
        let text = text.or_else(|| rest.strip_prefix(':'));
        let Some(name) = self.current_name(name) else {
            self.ignore();
            return Ok(());
        };
        let Some(id) = FlagId::named(name, self.release()) else { return self.reject_unknown(name, unsigned) };
        let (spec, flags) = (id.spec(), &self.options.flags);
        let is_key = [flag::UnlockDiagnosticVMOptions.into(), flag::UnlockExperimentalVMOptions.into()].contains(&id);
        if !is_key && !flags.is_unlocked(id) {
            return self.reject_locked(id, unsigned);
        }
        let value = match (id.type_in(self.release()), sign, text) {
            (Type::bool, Some(on), None) => Some(Value::Bool(on)),
            (Type::bool, None, _) => return self.invalid(format!("Missing +/- setting for VM option '{unsigned}'")),
            (Type::bool, ..) | (_, None, None) => None,
            (_, Some(_), _) => return self.invalid(format!("Unexpected +/- setting in VM option '{unsigned}'")),
            (Type::ccstrlist, None, Some(text)) if appends && flags.value(id) != Value::Text(String::new()) => {
                Some(Value::Text(format!("{}\n{text}", flags.value(id))))
            }
            (ty, None, Some(text)) => ty.parse(text),
        };
        let improper = format!("Improperly specified VM option '{unsigned}'");
        if spec.effect == Effect::Refused && (spec.ty.is_text() || value != Some(spec.default_value())) {
            return self.invalid(format!("Error: VM option '{name}' is refused: {}", spec.help));
        }
        let Some(value) = value else { return self.invalid(improper) };
        let stored = violated_constraint(id, &value).map_or_else(|| flags.store_in_range(id, value, origin), Err);
        if let Err(complaint) = stored {
            self.console.line(Stream::Err, complaint);
            // HotSpot reads this flag with code of its own, which says no more.
            return if id == flag::MaxTenuringThreshold.into() { Err(Stop::Invalid) } else { self.invalid(improper) };
        }
        if spec.ty != Type::ccstrlist {
            self.claim(Subject::Flag(id));
        }
        if spec.effect != Effect::Obeyed {
            self.ignore();
        }
        Ok(())
    }

    /// Warns about a retired flag. Returns the name to go on with, or nothing if the flag is obsolete.
    fn current_name<'a>(&mut self, name: &'a str) -> Option<&'a str> {
        match retirement(name, self.release()) {
            None => Some(name),
            Some(Retirement::Obsolete { since }) => {
                self.warn(&format!("Ignoring option {name}; support was removed in {since}"));
                None
            }
            Some(Retirement::Deprecated { since, successor }) => {
                let advice = successor.map(|successor| format!(" Use option {successor} instead.")).unwrap_or_default();
                self.warn(&format!(
                    "Option {name} was deprecated in version {since} and will likely be removed in a future release.{advice}"
                ));
                Some(successor.unwrap_or(name))
            }
        }
    }

    fn reject_locked(&mut self, id: FlagId, unsigned: &str) -> Result<(), Stop> {
        let name = id.spec().name;
        let (audience, key) = match id.spec().audience() {
            Audience::Diagnostic => ("diagnostic", "Diagnostic"),
            _ => ("experimental", "Experimental"),
        };
        let summary =
            if self.release() < 25 { String::new() } else { format!("\nImproperly specified VM option '{unsigned}'") };
        self.invalid(format!(
            "Error: VM option '{name}' is {audience} and must be enabled via -XX:+Unlock{key}VMOptions.\n\
             Error: The unlock option must precede '{name}'.{summary}"
        ))
    }

    fn reject_unknown(&mut self, name: &str, unsigned: &str) -> Result<(), Stop> {
        if self.pending.ignore_unrecognized {
            self.ignore();
            return Ok(());
        }
        self.console.line(Stream::Err, format!("Unrecognized VM option '{unsigned}'"));
        let lowercase = name.to_ascii_lowercase();
        let similarity =
            |id: FlagId| (strsim::sorensen_dice(&lowercase, &id.spec().name.to_ascii_lowercase()), id.spec());
        if let Some((likeness, spec)) =
            FlagId::all().filter(|id| id.exists_in(self.release())).map(similarity).max_by(|a, b| a.0.total_cmp(&b.0))
            && likeness >= SUGGESTION_SIMILARITY
        {
            let (before, after) = if spec.ty == Type::bool { ("(+/-)", "") } else { ("", "=<value>") };
            let end = if self.release() < 25 { ' ' } else { '\n' };
            self.console.print(Stream::Err, format!("Did you mean '{before}{}{after}'?{end}", spec.name));
        }
        Err(Stop::Invalid)
    }
}

/// Rules that a range cannot express.
fn violated_constraint(id: FlagId, value: &Value) -> Option<String> {
    let name = id.spec().name;
    match value {
        Value::Signed(bytes) if id == flag::ObjectAlignmentInBytes.into() && bytes.count_ones() != 1 => {
            Some(format!("{name} ({bytes}) must be power of 2"))
        }
        Value::Signed(bytes) if id == flag::ContendedPaddingWidth.into() && bytes % 8 != 0 => {
            Some(format!("{name} ({bytes}) must be a multiple of 8"))
        }
        Value::Text(level)
            if id == flag::NativeMemoryTracking.into() && !["off", "summary", "detail"].contains(&&**level) =>
        {
            Some(format!("Syntax error, expecting -XX:{name}=[off|summary|detail]"))
        }
        _ => None,
    }
}
