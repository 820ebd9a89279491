//! The fields of a `java.lang.Thread` that later releases keep in its `holder`.
//!
//! A virtual thread has no holder, nor has an attaching one until its constructor has run. Their fields read as zero.

use crate::{Handle, KnownField, Object, Primitive, Reference, Thread, known, release};

crate::known! {
    THREAD = "java/lang/Thread" { HOLDER: Reference = "holder" }
    FIELD_HOLDER = "java/lang/Thread$FieldHolder" {}
}

pub static STATUS: ThreadField<i32> = ThreadField::new("threadStatus");
pub static PRIORITY: ThreadField<i32> = ThreadField::new("priority");
pub static DAEMON: ThreadField<u8> = ThreadField::new("daemon");
pub static STACK_SIZE: ThreadField<i64> = ThreadField::new("stackSize");
pub static GROUP: ThreadField<Reference> = ThreadField::new("group");

pub struct ThreadField<T: 'static> {
    in_thread: KnownField<T>,
    in_holder: KnownField<T>,
}

impl<T> ThreadField<T> {
    const fn new(name: &'static str) -> Self {
        Self { in_thread: KnownField::new(&known::THREAD, name), in_holder: KnownField::new(&FIELD_HOLDER, name) }
    }

    #[inline]
    fn place<'t>(&self, object: Object<'t>) -> Option<(Object<'t>, &KnownField<T>)> {
        match release().threads_have_holders {
            true => Some((object.reference(&HOLDER)?, &self.in_holder)),
            false => Some((object, &self.in_thread)),
        }
    }
}

impl<T: Primitive> ThreadField<T> {
    pub fn read(&self, object: Handle) -> T {
        // SAFETY: nothing collects during this statement.
        self.place(unsafe { Object::new(object.raw()) }).map_or(T::default(), |(owner, field)| owner.read(field))
    }

    pub fn write(&self, object: Handle, value: T) {
        // SAFETY: nothing collects during this statement.
        self.write_to(unsafe { Object::new(object.raw()) }, value);
    }

    #[inline]
    pub fn write_to(&self, object: Object<'_>, value: T) {
        if let Some((owner, field)) = self.place(object) {
            owner.write(field, value);
        }
    }
}

impl ThreadField<Reference> {
    pub fn reference(&self, thread: &Thread, object: Handle) -> Option<Handle> {
        let (owner, field) = self.place(object.get(thread))?;
        Some(thread.handle(owner.reference(field)?))
    }
}
