//! Rows sorted by key, which are searched where they lie in the file.

use std::ops::Range;

use bytemuck::Pod;

use crate::{Builder, Entry, Key, Piece};

/// Several rows may have one key. They stay in the order in which they were written.
pub struct Table<'e, V> {
    keys: &'e [[u32; 4]],
    values: &'e [V],
}

impl<V> Default for Table<'_, V> {
    fn default() -> Self {
        Self { keys: &[], values: &[] }
    }
}

impl<'e, V: Pod> Table<'e, V> {
    /// A table that is missing or damaged is `None`.
    pub fn read(entry: &'e Entry, name: &str) -> Option<Self> {
        let [keys, values]: [Piece; 2] = entry.value(entry.section(name)?)?;
        let keys: &[[u32; 4]] = bytemuck::try_cast_slice(entry.bytes(keys)?).ok()?;
        let values: &[V] = bytemuck::try_cast_slice(entry.bytes(values)?).ok()?;
        (keys.len() == values.len()).then_some(Self { keys, values })
    }

    pub fn write(builder: &mut Builder, name: &str, rows: impl IntoIterator<Item = (Key, V)>) {
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|&(key, _)| key);
        let (keys, values): (Vec<Key>, Vec<V>) = rows.into_iter().unzip();
        let pieces = [builder.add(bytemuck::cast_slice(&keys)), builder.add(bytemuck::cast_slice(&values))];
        builder.add_section(name, &pieces);
    }

    /// The indices of the rows that have `key`.
    pub fn find(&self, key: Key) -> Range<usize> {
        let start = self.keys.partition_point(|&own| bytemuck::cast::<_, Key>(own) < key);
        start..start + self.keys[start..].iter().take_while(|&&own| bytemuck::cast::<_, Key>(own) == key).count()
    }

    pub fn get(&self, key: Key) -> Option<V> {
        self.values[self.find(key)].first().copied()
    }

    pub fn values(&self) -> &'e [V] {
        self.values
    }

    pub fn rows(&self) -> impl Iterator<Item = (Key, V)> + use<'e, V> {
        self.keys.iter().zip(self.values).map(|(&key, &value)| (bytemuck::cast(key), value))
    }
}

impl Table<'_, Piece> {
    /// Copies the pieces of the wanted rows from the table's entry, and returns the rows of those that are whole.
    pub fn carry_over(
        &self,
        from: Option<&Entry>,
        to: &mut Builder,
        is_wanted: impl Fn(Key) -> bool,
    ) -> Vec<(Key, Piece)> {
        let wanted = self.rows().filter(|&(key, _)| is_wanted(key));
        wanted.filter_map(|(key, piece)| Some((key, to.carry_over(from?, piece)?))).collect()
    }
}
