//! The library methods that the VM knows, in one table.

macro_rules! intrinsics {
    ($($class:literal { $($id:ident = $name:literal $descriptor:literal,)* })*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
        #[repr(u16)]
        pub enum Intrinsic { $($($id,)*)* }

        impl Intrinsic {
            /// The name, descriptor and identity of each intrinsic that a boot class declares.
            pub fn declared_by(class: &[u8]) -> &'static [(&'static [u8], &'static [u8], Self)] {
                match class {
                    $($class => &[$(($name, $descriptor, Self::$id),)*],)*
                    _ => &[],
                }
            }
        }
    };
}

intrinsics! {
    b"java/lang/Object" {
        ObjectInit = b"<init>" b"()V",
    }
    b"java/lang/ref/Reference" {
        ReferenceGet = b"get" b"()Ljava/lang/Object;",
    }
    // The runtime also gives these identities to the methods that it makes for each erased call descriptor.
    b"java/lang/invoke/MethodHandle" {
        InvokeBasic = b"invokeBasic" b"([Ljava/lang/Object;)Ljava/lang/Object;",
        LinkToStatic = b"linkToStatic" b"([Ljava/lang/Object;)Ljava/lang/Object;",
        LinkToSpecial = b"linkToSpecial" b"([Ljava/lang/Object;)Ljava/lang/Object;",
        LinkToVirtual = b"linkToVirtual" b"([Ljava/lang/Object;)Ljava/lang/Object;",
        LinkToInterface = b"linkToInterface" b"([Ljava/lang/Object;)Ljava/lang/Object;",
    }
}
