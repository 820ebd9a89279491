//! What `Unsafe` does with classes and tells of their layout.

use merapi_layout::object::ARRAY_BASE_OFFSET;
use merapi_runtime::loading::define::{self, Bytes, Definition};
use merapi_runtime::{ClassRef, Handle, JavaResult, Loader, Thread, exceptions, linking, strings};

use crate::entry::Unused;
use crate::jvm::reflection;

fn array_only(thread: &mut Thread, class: ClassRef) -> JavaResult<ClassRef> {
    if class.is_array() { Ok(class) } else { Err(exceptions::throw_plain(thread, "java/lang/InvalidClassException")) }
}

entries! {
    pub fn define(
        thread, _this: Unused, name: Option<Handle>, bytes: Handle, start: i32, length: i32,
        loader: Option<Handle>, protection_domain: Option<Handle>,
    ) -> JavaResult<ClassRef> {
        let range = start as usize..(i64::from(start) + i64::from(length)) as usize;
        let bytes = bytes.get(thread).elements::<u8>().get(range).map(<[u8]>::to_vec);
        let bytes = bytes.ok_or_else(|| exceptions::throw_plain(thread, "java/lang/ArrayIndexOutOfBoundsException"))?;
        let mut name = name.map(|name| strings::to_modified_utf8(name.get(thread)));
        name.iter_mut().flatten().filter(|byte| **byte == b'.').for_each(|byte| *byte = b'/');
        let definition = Definition::new(Loader::of(loader), name.as_deref(), Bytes::Borrowed(&bytes));
        define::define(thread, &Definition { protection_domain, ..definition })
    }

    pub fn allocate(thread, _this: Unused, class: ClassRef) -> JavaResult<Handle> {
        crate::jni::classes::allocate(thread, class)
    }

    pub fn field_offset(thread, _this: Unused, field: Handle) -> i64 {
        reflection::field_of(thread, field).offset().into()
    }

    pub fn named_field_offset(thread, _this: Unused, class: ClassRef, name: Handle) -> JavaResult<i64> {
        let name = strings::to_modified_utf8(name.get(thread));
        let field = class.fields().pointers().find(|field| field.name() == name);
        field.map(|field| field.offset().into()).ok_or_else(|| exceptions::throw_plain(thread, "java/lang/InternalError"))
    }

    pub fn static_base(thread, _this: Unused, field: Handle) -> ClassRef {
        reflection::field_of(thread, field).class()
    }

    pub fn needs_initializing(_, _this: Unused, class: ClassRef) -> bool {
        !class.is_initialized()
    }

    pub fn initialize(thread, _this: Unused, class: ClassRef) -> JavaResult<()> {
        linking::initialize(thread, class)
    }

    pub fn array_base(thread, _this: Unused, class: ClassRef) -> JavaResult<u32> {
        array_only(thread, class).map(|_| ARRAY_BASE_OFFSET)
    }

    pub fn array_scale(thread, _this: Unused, class: ClassRef) -> JavaResult<u32> {
        array_only(thread, class).map(|class| 1 << class.head.element_shift)
    }
}
