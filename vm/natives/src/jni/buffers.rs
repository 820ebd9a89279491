//! Direct buffers.

use merapi_runtime::{Handle, JavaResult, exceptions, invoke, known};

known! {
    BUFFER = "java/nio/Buffer" { ADDRESS: i64 = "address", CAPACITY: i32 = "capacity" }
    DIRECT_BUFFER = "sun/nio/ch/DirectBuffer" {}
    DIRECT_BYTE_BUFFER = "java/nio/DirectByteBuffer" {}
}

fn direct(buffer: Option<Handle>) -> Option<Handle> {
    buffer.filter(|buffer| DIRECT_BUFFER.is_supertype_of(buffer.class()))
}

entries! {
    pub fn new(thread, address: i64, capacity: i64) -> JavaResult<Handle> {
        let Ok(capacity) = i32::try_from(capacity) else {
            let message = format!("JNI NewDirectByteBuffer passed capacity > Integer.MAX_VALUE: ({capacity})");
            return Err(exceptions::throw(thread, "java/lang/IllegalArgumentException", message));
        };
        super::despite_exception(thread, |thread| {
            let class = DIRECT_BYTE_BUFFER.load(thread)?;
            invoke::construct(thread, class, "(JI)V", &[address.into(), capacity.into()])
        })
    }

    pub fn address(_, buffer: Option<Handle>) -> i64 {
        direct(buffer).map_or(0, |buffer| buffer.read(&ADDRESS))
    }

    pub fn capacity(_, buffer: Option<Handle>) -> i64 {
        direct(buffer).map_or(-1, |buffer| buffer.read(&CAPACITY).into())
    }
}
