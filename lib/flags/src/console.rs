//! What reading the options has to say, kept apart from saying it.

use merapi_log::Stream;

/// Why the VM must not start. The cause is on the [`Console`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// `JNI_CreateJavaVM` returns `JNI_EINVAL`.
    Invalid,
    /// The process exits with this status.
    Exit(i32),
}

#[derive(Debug, Default)]
pub struct Console {
    texts: Vec<(Stream, String)>,
}

impl Console {
    pub fn text(&self, stream: Stream) -> String {
        self.texts.iter().filter(|(to, _)| *to == stream).map(|(_, text)| text.as_str()).collect()
    }

    pub fn flush(&mut self) {
        for (stream, text) in self.texts.drain(..) {
            stream.write(&text);
        }
    }

    pub(crate) fn print(&mut self, stream: Stream, text: impl Into<String>) {
        self.texts.push((stream, text.into()));
    }

    pub(crate) fn line(&mut self, stream: Stream, text: impl Into<String>) {
        self.print(stream, text.into() + "\n");
    }

    pub(crate) fn invalid<T>(&mut self, stream: Stream, text: impl Into<String>) -> Result<T, Stop> {
        self.line(stream, text);
        Err(Stop::Invalid)
    }

    pub(crate) fn failed_initialization<T>(&mut self, cause: &str) -> Result<T, Stop> {
        self.line(Stream::Out, format!("Error occurred during initialization of VM\n{cause}"));
        Err(Stop::Exit(1))
    }
}
