//! What steered a compilation but does not make its code right or wrong: profiles, and which answers were known yet.
//!
//! With the same advice and the same transcript, compiling again must give the same code. `VerifyAOTCache` checks that.

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) enum Advice {
    Recording(Vec<u8>),
    /// What is left to repeat.
    Repeating(&'static [u8]),
}

impl Advice {
    /// The next piece of advice, if an earlier compilation's is being repeated.
    pub fn repeated<T: DeserializeOwned>(&mut self) -> Option<T> {
        let Self::Repeating(rest) = self else { return None };
        Some(merapi_cache::decode_next(rest).expect("compiling saved code again takes the same advice"))
    }

    /// The rest belongs to questions that will not be asked now.
    pub fn stop_repeating(&mut self) {
        if matches!(self, Self::Repeating(_)) {
            *self = Self::Recording(Vec::new());
        }
    }

    pub fn record(&mut self, value: &impl Serialize) {
        if let Self::Recording(bytes) = self {
            merapi_cache::append_encoded(bytes, value);
        }
    }

    pub fn into_bytes(self) -> Box<[u8]> {
        match self {
            Self::Recording(bytes) => bytes.into(),
            Self::Repeating(rest) => rest.into(),
        }
    }
}
