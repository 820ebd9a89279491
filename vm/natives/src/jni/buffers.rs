//! Direct buffers.

use merapi_runtime::{Handle, JavaResult, Thread, exceptions, invoke, known, release};

known! {
    BUFFER = "java/nio/Buffer" { ADDRESS: i64 = "address", CAPACITY: i32 = "capacity" }
    DIRECT_BUFFER = "sun/nio/ch/DirectBuffer" {}
    DIRECT_BYTE_BUFFER = "java/nio/DirectByteBuffer" {}
}

fn direct(buffer: Option<Handle>) -> Option<Handle> {
    buffer.filter(|buffer| DIRECT_BUFFER.is_supertype_of(buffer.class()))
}

/// A `ByteBuffer` over memory that it does not own.
pub(crate) fn wrap(thread: &mut Thread, address: i64, capacity: i32) -> JavaResult<Handle> {
    let class = DIRECT_BYTE_BUFFER.load(thread)?;
    let (descriptor, capacity) = match release().buffer_capacity_is_long {
        true => ("(JJ)V", i64::from(capacity).into()),
        false => ("(JI)V", capacity.into()),
    };
    invoke::construct(thread, class, descriptor, &[address.into(), capacity])
}

entries! {
    pub fn new(thread, address: i64, capacity: i64) -> JavaResult<Handle> {
        let Ok(capacity) = i32::try_from(capacity) else {
            let message = format!("JNI NewDirectByteBuffer passed capacity > Integer.MAX_VALUE: ({capacity})");
            return Err(exceptions::throw(thread, "java/lang/IllegalArgumentException", message));
        };
        super::despite_exception(thread, |thread| wrap(thread, address, capacity))
    }

    pub fn address(_, buffer: Option<Handle>) -> i64 {
        direct(buffer).map_or(0, |buffer| buffer.read(&ADDRESS))
    }

    pub fn capacity(_, buffer: Option<Handle>) -> i64 {
        direct(buffer).map_or(-1, |buffer| buffer.read(&CAPACITY).into())
    }
}
