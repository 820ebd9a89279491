//! One resolution procedure serves the running program and the compilers. For a compiler it only peeks: it gives up
//! where it would have to load, allocate or throw.

use crate::{ClassRef, JavaResult, Loader, Thread, Thrown, exceptions, loading};

pub(super) enum Resolver<'t> {
    Resolving(&'t mut Thread),
    Peeking(&'t Thread),
}

pub(super) enum Refusal {
    Thrown(Thrown),
    /// An error that has not been made yet: its class and message.
    Error(&'static str, String),
    /// Peeking cannot tell.
    Unknown,
}

pub(super) type Resolution<T> = Result<T, Refusal>;

impl From<Thrown> for Refusal {
    fn from(thrown: Thrown) -> Self {
        Self::Thrown(thrown)
    }
}

impl Refusal {
    pub(super) fn incompatible(message: String) -> Self {
        Self::Error("java/lang/IncompatibleClassChangeError", message)
    }

    pub(super) fn illegal_access(message: String) -> Self {
        Self::Error("java/lang/IllegalAccessError", message)
    }

    pub(super) fn throw(self, thread: &mut Thread) -> Thrown {
        match self {
            Self::Thrown(thrown) => thrown,
            Self::Error(class, message) => exceptions::throw(thread, class, message),
            Self::Unknown => unreachable!("only peeking gives up"),
        }
    }
}

impl Resolver<'_> {
    pub(super) fn resolve<T>(
        thread: &mut Thread,
        steps: impl FnOnce(&mut Resolver<'_>) -> Resolution<T>,
    ) -> JavaResult<T> {
        steps(&mut Resolver::Resolving(thread)).map_err(|refusal| refusal.throw(thread))
    }

    pub(super) fn peek<T>(thread: &Thread, steps: impl FnOnce(&mut Resolver<'_>) -> Resolution<T>) -> Option<T> {
        let top = thread.head.handle_top.get();
        let found = steps(&mut Resolver::Peeking(thread)).ok();
        thread.head.handle_top.set(top);
        found
    }

    pub(super) fn thread(&self) -> &Thread {
        match self {
            Self::Resolving(thread) => thread,
            Self::Peeking(thread) => thread,
        }
    }

    /// The thread, for a step that peeking cannot take.
    pub(super) fn running(&mut self) -> Resolution<&mut Thread> {
        match self {
            Self::Resolving(thread) => Ok(thread),
            Self::Peeking(_) => Err(Refusal::Unknown),
        }
    }

    pub(super) fn load(&mut self, loader: &'static Loader, name: &[u8]) -> Resolution<ClassRef> {
        match self {
            Self::Resolving(thread) => Ok(loading::load(thread, loader, name)?),
            Self::Peeking(_) => loading::peek(loader, name).ok_or(Refusal::Unknown),
        }
    }
}
