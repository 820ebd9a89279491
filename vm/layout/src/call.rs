//! The calls from generated code into the runtime, each listed once.

macro_rules! calls {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $call:ident,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$doc])* $call,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$call,)*];
        }
    };
}

calls! {
    /// A call that may collect, run Java code or throw. Generated code calls its stub, in the Java convention, with
    /// up to three integer arguments. The stub makes a frame, records it in `last_frame`, calls
    /// `extern "C" fn(u64, u64, u64, thread) -> u64`, and then either returns or follows the thread's `resume`.
    /// A thrown exception has been unwound by then: `resume` names the handler.
    RuntimeCall {
        /// `()`: stops for a safepoint, or throws `StackOverflowError`.
        Poll,
        /// `(body, bci) -> Link`: resolves what the instruction names. Some links are returned but never stored.
        Resolve,
        /// `(class)`: returns when the class is initialised, or is being initialised by this thread.
        InitializeClass,
        /// `(class) -> object`: initialises the class if needed.
        NewInstance,
        /// `(array class, length) -> array`
        NewArray,
        /// `(component class, length) -> array`: makes the array class if needed.
        NewArrayOf,
        /// `(array class, dimensions, address of the last length) -> array`: each length is in an 8-byte word, the
        /// first at the highest address.
        NewMultiArray,
        /// `(object)`
        RegisterFinalizer,
        /// `(object)`
        MonitorEnter,
        /// `(object)`
        MonitorExit,
        /// `(exception)`: not null.
        Throw,
        /// `()`: throws the thread's `exception`.
        ThrowPending,
        /// `()`
        ThrowNullPointer,
        /// `(index, length)`
        ThrowArrayIndex,
        /// `()`
        ThrowDivisionByZero,
        /// `(object, class)`
        ThrowClassCast,
        /// `(value)`
        ThrowArrayStore,
        /// `(method, receiver)`: what the entry of an abstract method does. It also reports failed selections.
        ThrowAbstractMethod,
    }
}

calls! {
    /// A call in the C convention that neither collects nor throws, and so needs no stub or frame state.
    LeafCall {
        /// `(receiver's class, selector) -> method`. If selection fails the result is an abstract method, and
        /// calling it throws the right error.
        SelectInterfaceMethod,
        /// `(thread)`: for native wrappers, whose frame is walkable. This one does wait for a collection.
        YieldToSafepoint,
        /// `(f32, f32) -> f32`
        FloatRemainder,
        /// `(f64, f64) -> f64`
        DoubleRemainder,
    }
}
