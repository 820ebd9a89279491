//! Checks of the `Code` attribute's structure. The bytecode itself is the verifier's business.

use super::attributes::Place;
use super::{Checker, Outcome, duplicate};
use crate::reader::{rows, u16_at};
use crate::{Attributes, Code, FormatError, Kind, LocalVariable, Reader, Tag};

const VARIABLES: &str = "LocalVariableTable";
const VARIABLE_TYPES: &str = "LocalVariableTypeTable";

/// The rows of a table, if they fill it exactly.
pub(super) fn exact_rows<const SIZE: usize>(table: &[u8]) -> Option<&[[u8; SIZE]]> {
    (table.len() == 2 + SIZE * usize::from(Reader::new(table).u16()?)).then(|| rows(table))
}

impl Checker<'_> {
    pub(super) fn code(&self, body: &[u8], argument_slots: u16) -> Outcome {
        let mut reader = Reader::new(body);
        let (Some(_max_stack), Some(max_locals), Some(length)) = (reader.u16(), reader.u16(), reader.u32()) else {
            return Err(FormatError::in_class("Code segment has wrong length"));
        };
        require!(argument_slots <= max_locals, "Arguments can't fit into locals");
        require!((1..=0xffff).contains(&length), "Invalid method Code length {length}");
        let mut skip_to_end = || {
            reader.take(length as usize)?;
            let handlers = usize::from(reader.u16()?);
            reader.take(8 * handlers)?;
            Attributes::read(&mut reader)
        };
        require!(skip_to_end().is_some() && reader.rest().is_empty(), "Code segment has wrong length");

        let code = Code::new(body);
        for handler in code.handlers() {
            require!(handler.start < handler.end && handler.end <= length, "Illegal exception table range");
            require!(handler.target < length, "Illegal exception table handler");
            require!(
                handler.catch_type == 0 || self.is(handler.catch_type, Tag::Class),
                "Catch type in exception table has bad constant type"
            );
        }
        let (mut variables, mut types) = (Vec::new(), Vec::new());
        self.attributes(code.attributes(), Place::Code, |name, body| match name {
            b"LineNumberTable" => {
                let lines = exact_rows::<4>(body);
                require!(lines.is_some(), "LineNumberTable attribute has wrong length");
                let is_inside = |row: &[u8; 4]| u32::from(u16_at(row, 0)) < length;
                require!(lines.unwrap_or_default().iter().all(is_inside), "Invalid pc in LineNumberTable");
                Ok(())
            }
            b"LocalVariableTable" => self.variables(code, VARIABLES, body, &mut variables),
            b"LocalVariableTypeTable" if self.major >= 49 => self.variables(code, VARIABLE_TYPES, body, &mut types),
            _ => Ok(()),
        })?;
        if self.major >= 49 && !variables.is_empty() { self.variables_agree(variables, &types) } else { Ok(()) }
    }

    /// Checks one table, and adds to `keys` what identifies each entry: its range, slot and name.
    fn variables(&self, code: Code<'_>, table: &str, body: &[u8], keys: &mut Vec<u64>) -> Outcome {
        let Some(rows) = exact_rows(body) else {
            return Err(FormatError::in_class(format_args!("{table} has wrong length")));
        };
        let length = code.bytecode().len() as u32;
        keys.reserve(rows.len());
        for LocalVariable { start, end, name_index, descriptor_index, slot } in rows.iter().map(LocalVariable::from_row)
        {
            require!(start < length, "Invalid start_pc {start} in {table}");
            require!(end <= length, "Invalid length {} in {table}", end - start);
            require!(self.is(name_index, Tag::Utf8), "Name index {name_index} in {table} has bad constant type");
            require!(
                self.is(descriptor_index, Tag::Utf8),
                "Signature index {descriptor_index} in {table} has bad constant type"
            );
            let mut width = 1;
            if table == VARIABLES {
                self.field_name_and_type(name_index, descriptor_index)?;
                width = Kind::of(self.pool.utf8(descriptor_index)).slots();
            }
            require!(u32::from(slot) + u32::from(width) <= code.max_locals().into(), "Invalid index {slot} in {table}");
            keys.push(u64::from(start) << 48 | u64::from(end) << 32 | u64::from(slot) << 16 | u64::from(name_index));
        }
        Ok(())
    }

    fn variables_agree(&self, mut variables: Vec<u64>, types: &[u64]) -> Outcome {
        let name = |key: u64| self.text(key as u16);
        let duplicated =
            |table, key| FormatError::in_class(format_args!("Duplicated {table} attribute entry for '{}'", name(key)));
        variables.sort_unstable();
        if let Some(pair) = variables.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(duplicated(VARIABLES, pair[0]));
        }
        if let Some(&key) = types.iter().find(|key| variables.binary_search(key).is_err()) {
            let name = name(key);
            return Err(FormatError::new(format_args!(
                "LVTT entry for '{name}' in class file {{class}} does not match any LVT entry"
            )));
        }
        duplicate(types.iter()).map_or(Ok(()), |&key| Err(duplicated(VARIABLE_TYPES, key)))
    }
}
