//! The flags' current values.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::table::{COUNT, SPECS};
use crate::{Audience, FlagId, Type, Value, flag};

/// A flag that is read as a `T`. The module [`flag`] has one for each name.
pub struct Flag<T>(FlagId, PhantomData<fn() -> T>);

impl<T> Flag<T> {
    pub(crate) const fn at(index: usize) -> Self {
        Flag(FlagId(index as u16), PhantomData)
    }
}

impl<T> Clone for Flag<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Flag<T> {}

impl<T> From<Flag<T>> for FlagId {
    fn from(flag: Flag<T>) -> FlagId {
        flag.0
    }
}

pub trait FlagType: Sized {
    #[doc(hidden)]
    fn read(flags: &Flags, id: FlagId) -> Self;
    #[doc(hidden)]
    fn into_value(self) -> Value;
}

macro_rules! flag_type {
    ($ty:ty, $variant:ident, |$flags:ident, $id:ident| $read:expr) => {
        impl FlagType for $ty {
            #[inline]
            fn read($flags: &Flags, $id: FlagId) -> Self {
                $read
            }

            fn into_value(self) -> Value {
                Value::$variant(self)
            }
        }
    };
}

flag_type!(bool, Bool, |flags, id| flags.word(id) != 0);
flag_type!(i64, Signed, |flags, id| flags.word(id).cast_signed());
flag_type!(u64, Unsigned, |flags, id| flags.word(id));
flag_type!(f64, Double, |flags, id| f64::from_bits(flags.word(id)));
flag_type!(String, Text, |flags, id| flags.text(id));

/// Who last set a flag. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Default,
    CommandLine,
    Environment,
    ConfigFile,
    Management,
    Ergonomic,
    Attach,
}

impl Origin {
    const ALL: [Origin; 7] = [
        Origin::Default,
        Origin::CommandLine,
        Origin::Environment,
        Origin::ConfigFile,
        Origin::Management,
        Origin::Ergonomic,
        Origin::Attach,
    ];
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Origin::Default => "default",
            Origin::CommandLine => "command line",
            Origin::Environment => "environment",
            Origin::ConfigFile => "config file",
            Origin::Management => "management",
            Origin::Ergonomic => "ergonomic",
            Origin::Attach => "attach",
        })
    }
}

/// Why a flag could not be set by name while the VM runs.
#[derive(Debug, PartialEq)]
pub enum SetError {
    Unknown,
    NotWriteable,
    Malformed,
    /// With HotSpot's sentence about the range.
    OutOfRange(String),
}

/// Marks, beside the origin, a flag that the user set, even if ergonomics adjusted it afterwards.
const USER_SET: u8 = 0x80;

/// Values may be set through a shared reference, since tools change manageable flags in a running VM.
pub struct Flags {
    /// The JDK release whose flags these are.
    pub(crate) release: u32,
    words: [AtomicU64; COUNT],
    origins: [AtomicU8; COUNT],
    texts: Mutex<BTreeMap<FlagId, String>>,
}

impl Default for Flags {
    fn default() -> Self {
        // Built at compile time, so that start-up need not walk the table.
        const {
            let mut words = [const { AtomicU64::new(0) }; COUNT];
            let mut index = 0;
            while index < COUNT {
                words[index] = AtomicU64::new(SPECS[index].default_bits);
                index += 1;
            }
            Flags {
                release: 17,
                words,
                origins: [const { AtomicU8::new(0) }; COUNT],
                texts: Mutex::new(BTreeMap::new()),
            }
        }
    }
}

impl Flags {
    #[inline]
    pub fn get<T: FlagType>(&self, flag: Flag<T>) -> T {
        T::read(self, flag.0)
    }

    pub fn set<T: FlagType>(&self, flag: Flag<T>, value: T, origin: Origin) {
        self.store(flag.0, value.into_value(), origin);
    }

    pub fn origin(&self, flag: impl Into<FlagId>) -> Origin {
        Origin::ALL[usize::from(self.origins[flag.into().index()].load(Relaxed) & !USER_SET)]
    }

    /// Whether an option or a tool set the flag, as opposed to its default or ergonomics alone.
    pub fn is_user_set(&self, flag: impl Into<FlagId>) -> bool {
        self.origins[flag.into().index()].load(Relaxed) & USER_SET != 0
    }

    pub fn value(&self, id: FlagId) -> Value {
        let ty = id.spec().ty;
        if ty.is_text() { Value::Text(self.text(id)) } else { ty.decode(self.word(id)) }
    }

    /// Whether the flag needs no unlocking, or has been unlocked.
    pub fn is_unlocked(&self, id: FlagId) -> bool {
        match id.spec().audience() {
            Audience::Product | Audience::Manageable => true,
            Audience::Diagnostic => self.get(flag::UnlockDiagnosticVMOptions),
            Audience::Experimental => self.get(flag::UnlockExperimentalVMOptions),
        }
    }

    /// The flag that a tool means by `name`. Locked flags are hidden.
    pub fn find(&self, name: &str) -> Option<FlagId> {
        FlagId::named(name, self.release).filter(|&id| self.is_unlocked(id))
    }

    /// Sets a manageable flag for a tool or a bean. Booleans are `true`, `false`, `1` or `0`.
    pub fn manage(&self, name: &str, text: &str, origin: Origin) -> Result<(), SetError> {
        let id = self.find(name).ok_or(SetError::Unknown)?;
        if id.spec().audience() != Audience::Manageable {
            return Err(SetError::NotWriteable);
        }
        let value = match (id.spec().ty, text.to_ascii_lowercase().as_str()) {
            (Type::bool, "1" | "true") => Value::Bool(true),
            (Type::bool, "0" | "false") => Value::Bool(false),
            (ty, _) => ty.parse(text).ok_or(SetError::Malformed)?,
        };
        let ratio = |flag: Flag<u64>| if id == flag.into() { value.clone() } else { self.value(flag.into()) };
        let conflict = free_ratio_conflict(&ratio(flag::MinHeapFreeRatio), &ratio(flag::MaxHeapFreeRatio));
        let is_ratio = [flag::MinHeapFreeRatio.into(), flag::MaxHeapFreeRatio.into()].contains(&id);
        conflict
            .filter(|_| is_ratio)
            .map_or_else(|| self.store_in_range(id, value, origin), Err)
            .map_err(SetError::OutOfRange)
    }

    pub(crate) fn store_in_range(&self, id: FlagId, value: Value, origin: Origin) -> Result<(), String> {
        let spec = id.spec();
        if let Some((min, max)) = spec.range()
            && (value < min || value > max)
        {
            return Err(format!(
                "{} {}={value} is outside the allowed range [ {min} ... {max} ]",
                id.type_in(self.release),
                spec.name
            ));
        }
        self.store(id, value, origin);
        Ok(())
    }

    fn store(&self, id: FlagId, value: Value, origin: Origin) {
        let word = &self.words[id.index()];
        match value {
            Value::Bool(value) => word.store(u64::from(value), Relaxed),
            Value::Signed(value) => word.store(value.cast_unsigned(), Relaxed),
            Value::Unsigned(value) => word.store(value, Relaxed),
            Value::Double(value) => word.store(value.to_bits(), Relaxed),
            Value::Text(text) => drop(self.texts().insert(id, text)),
        }
        let by_user = self.is_user_set(id) || !matches!(origin, Origin::Default | Origin::Ergonomic);
        self.origins[id.index()].store(origin as u8 | if by_user { USER_SET } else { 0 }, Relaxed);
    }

    #[inline]
    fn word(&self, id: FlagId) -> u64 {
        self.words[id.index()].load(Relaxed)
    }

    fn text(&self, id: FlagId) -> String {
        self.texts().get(&id).cloned().unwrap_or_else(|| id.spec().default_text.to_owned())
    }

    fn texts(&self) -> MutexGuard<'_, BTreeMap<FlagId, String>> {
        self.texts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn free_ratio_conflict(min: &Value, max: &Value) -> Option<String> {
    (min > max).then(|| format!("MinHeapFreeRatio ({min}) must be less than or equal to MaxHeapFreeRatio ({max})"))
}
