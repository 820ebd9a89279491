//! Why a class file was refused.

use std::fmt;

use crate::mutf8;

/// The stand-in for the class's name in a message: the caller knows what it asked for even if the file is unreadable.
const CLASS: &str = "\0";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FormatError {
    exception: &'static str,
    text: String,
}

impl FormatError {
    /// An error whose message has `{class}` where the class's name goes.
    #[cold]
    pub(crate) fn new(text: impl fmt::Display) -> Self {
        Self { exception: "java/lang/ClassFormatError", text: text.to_string().replace("{class}", CLASS) }
    }

    /// An error in the usual form, "… in class file Name".
    #[cold]
    pub(crate) fn in_class(text: impl fmt::Display) -> Self {
        Self::new(format_args!("{text} in class file {{class}}"))
    }

    #[cold]
    pub(crate) fn truncated() -> Self {
        Self::new("Truncated class file")
    }

    pub(crate) fn thrown_as(self, exception: &'static str) -> Self {
        Self { exception, ..self }
    }

    /// The internal name of the Java error to throw, such as `java/lang/ClassFormatError`.
    pub fn exception(&self) -> &'static str {
        self.exception
    }

    /// The Java error's message, given the internal name under which the class was being defined.
    pub fn message(&self, class_name: Option<&[u8]>) -> String {
        self.text.replace(CLASS, &class_name.map_or("<Unknown>".into(), mutf8::to_string))
    }
}

impl fmt::Display for FormatError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message(None))
    }
}

impl std::error::Error for FormatError {}
