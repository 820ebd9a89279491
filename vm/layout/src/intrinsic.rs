//! The library methods that the VM knows, in one table.

/// What a known method does. Methods that differ only in their types share one identity.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[repr(u16)]
pub enum Intrinsic {
    ObjectInit,
    GetClass,
    ObjectHashCode,
    Clone,
    IdentityHashCode,
    ArrayCopy,
    CurrentThread,
    SetCurrentThread,
    CarrierThread,
    ScopedValueCache,
    SetScopedValueCache,
    Pin,
    Unpin,
    /// A native method that only tells HotSpot of something.
    Notification,
    OnSpinWait,
    IsInstance,
    IsAssignableFrom,
    Cast,
    IsArray,
    IsInterface,
    IsPrimitive,
    GetSuperclass,
    GetComponentType,
    GetModifiers,
    GetClassAccessFlags,
    Elementary,
    Pow,
    Fma,
    CopyMemory,
    Abs,
    Min,
    Max,
    Sqrt,
    Floor,
    Ceil,
    Rint,
    MultiplyHigh,
    MultiplyExact,
    LeadingZeros,
    TrailingZeros,
    BitCount,
    ReverseBytes,
    RotateLeft,
    RotateRight,
    DivideUnsigned,
    RemainderUnsigned,
    Box,
    Bitcast,
    BytesEqual,
    CompareBytes,
    GetUtf16Char,
    PutUtf16Char,
    ArrayGetLength,
    ArrayNewInstance,
    ReferenceGet,
    RefersTo,
    ReachabilityFence,
    InvokeBasic,
    LinkToStatic,
    LinkToSpecial,
    LinkToVirtual,
    LinkToInterface,
    ProfileBoolean,
    IsCompileConstant,
    GetCallerClass,
    CheckIndex,
    UnsafeGet,
    UnsafePut,
    UnsafeGetVolatile,
    UnsafePutVolatile,
    UnsafePutRelease,
    CompareAndSet,
    CompareAndExchange,
    GetAndSet,
    GetAndAdd,
    AcquireFence,
    ReleaseFence,
    FullFence,
    AllocateInstance,
}

macro_rules! declarations {
    ($($class:literal { $($id:ident = $name:literal $descriptor:literal,)* })*) => {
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

declarations! {
    b"java/lang/Object" {
        ObjectInit = b"<init>" b"()V",
        GetClass = b"getClass" b"()Ljava/lang/Class;",
        ObjectHashCode = b"hashCode" b"()I",
        Clone = b"clone" b"()Ljava/lang/Object;",
    }
    b"java/lang/System" {
        IdentityHashCode = b"identityHashCode" b"(Ljava/lang/Object;)I",
        ArrayCopy = b"arraycopy" b"(Ljava/lang/Object;ILjava/lang/Object;II)V",
    }
    b"java/lang/Thread" {
        CurrentThread = b"currentThread" b"()Ljava/lang/Thread;",
        OnSpinWait = b"onSpinWait" b"()V",
        SetCurrentThread = b"setCurrentThread" b"(Ljava/lang/Thread;)V",
        CarrierThread = b"currentCarrierThread" b"()Ljava/lang/Thread;",
        ScopedValueCache = b"scopedValueCache" b"()[Ljava/lang/Object;",
        SetScopedValueCache = b"setScopedValueCache" b"([Ljava/lang/Object;)V",
        Notification = b"ensureMaterializedForStackWalk" b"(Ljava/lang/Object;)V",
    }
    b"java/lang/VirtualThread" {
        Notification = b"notifyJvmtiStart" b"()V",
        Notification = b"notifyJvmtiEnd" b"()V",
        Notification = b"notifyJvmtiMount" b"(Z)V",
        Notification = b"notifyJvmtiUnmount" b"(Z)V",
        Notification = b"notifyJvmtiHideFrames" b"(Z)V",
        Notification = b"notifyJvmtiDisableSuspend" b"(Z)V",
    }
    b"jdk/internal/vm/Continuation" {
        Pin = b"pin" b"()V",
        Unpin = b"unpin" b"()V",
    }
    b"java/lang/Class" {
        IsInstance = b"isInstance" b"(Ljava/lang/Object;)Z",
        IsAssignableFrom = b"isAssignableFrom" b"(Ljava/lang/Class;)Z",
        Cast = b"cast" b"(Ljava/lang/Object;)Ljava/lang/Object;",
        GetComponentType = b"getComponentType" b"()Ljava/lang/Class;",
        GetModifiers = b"getModifiers" b"()I",
        IsArray = b"isArray" b"()Z",
        IsInterface = b"isInterface" b"()Z",
        IsPrimitive = b"isPrimitive" b"()Z",
        GetSuperclass = b"getSuperclass" b"()Ljava/lang/Class;",
    }
    b"java/lang/Math" {
        Abs = b"abs" b"(I)I",
        Abs = b"abs" b"(J)J",
        Abs = b"abs" b"(F)F",
        Abs = b"abs" b"(D)D",
        Min = b"min" b"(II)I",
        Min = b"min" b"(JJ)J",
        Min = b"min" b"(FF)F",
        Min = b"min" b"(DD)D",
        Max = b"max" b"(II)I",
        Max = b"max" b"(JJ)J",
        Max = b"max" b"(FF)F",
        Max = b"max" b"(DD)D",
        Sqrt = b"sqrt" b"(D)D",
        Floor = b"floor" b"(D)D",
        Ceil = b"ceil" b"(D)D",
        Rint = b"rint" b"(D)D",
        Elementary = b"sin" b"(D)D",
        Elementary = b"cos" b"(D)D",
        Elementary = b"tan" b"(D)D",
        Elementary = b"exp" b"(D)D",
        Elementary = b"log" b"(D)D",
        Elementary = b"log10" b"(D)D",
        MultiplyExact = b"multiplyExact" b"(JJ)J",
        Pow = b"pow" b"(DD)D",
        Fma = b"fma" b"(FFF)F",
        Fma = b"fma" b"(DDD)D",
        MultiplyHigh = b"multiplyHigh" b"(JJ)J",
    }
    b"java/lang/StrictMath" {
        Sqrt = b"sqrt" b"(D)D",
    }
    b"java/lang/Integer" {
        LeadingZeros = b"numberOfLeadingZeros" b"(I)I",
        TrailingZeros = b"numberOfTrailingZeros" b"(I)I",
        BitCount = b"bitCount" b"(I)I",
        DivideUnsigned = b"divideUnsigned" b"(II)I",
        RemainderUnsigned = b"remainderUnsigned" b"(II)I",
        ReverseBytes = b"reverseBytes" b"(I)I",
        RotateLeft = b"rotateLeft" b"(II)I",
        RotateRight = b"rotateRight" b"(II)I",
        Box = b"valueOf" b"(I)Ljava/lang/Integer;",
    }
    b"java/lang/Long" {
        LeadingZeros = b"numberOfLeadingZeros" b"(J)I",
        TrailingZeros = b"numberOfTrailingZeros" b"(J)I",
        BitCount = b"bitCount" b"(J)I",
        DivideUnsigned = b"divideUnsigned" b"(JJ)J",
        RemainderUnsigned = b"remainderUnsigned" b"(JJ)J",
        ReverseBytes = b"reverseBytes" b"(J)J",
        RotateLeft = b"rotateLeft" b"(JI)J",
        RotateRight = b"rotateRight" b"(JI)J",
        Box = b"valueOf" b"(J)Ljava/lang/Long;",
    }
    b"java/lang/Character" {
        Box = b"valueOf" b"(C)Ljava/lang/Character;",
    }
    b"java/lang/Short" {
        Box = b"valueOf" b"(S)Ljava/lang/Short;",
    }
    b"java/lang/Float" {
        Bitcast = b"floatToRawIntBits" b"(F)I",
        Bitcast = b"intBitsToFloat" b"(I)F",
    }
    b"java/lang/Double" {
        Bitcast = b"doubleToRawLongBits" b"(D)J",
        Bitcast = b"longBitsToDouble" b"(J)D",
    }
    b"java/lang/StringLatin1" {
        BytesEqual = b"equals" b"([B[B)Z",
        CompareBytes = b"compareTo" b"([B[B)I",
    }
    b"java/lang/StringUTF16" {
        GetUtf16Char = b"getChar" b"([BI)C",
        PutUtf16Char = b"putChar" b"([BII)V",
    }
    b"java/lang/reflect/Array" {
        ArrayGetLength = b"getLength" b"(Ljava/lang/Object;)I",
        ArrayNewInstance = b"newArray" b"(Ljava/lang/Class;I)Ljava/lang/Object;",
    }
    b"java/lang/ref/Reference" {
        ReferenceGet = b"get" b"()Ljava/lang/Object;",
        RefersTo = b"refersTo0" b"(Ljava/lang/Object;)Z",
        ReachabilityFence = b"reachabilityFence" b"(Ljava/lang/Object;)V",
    }
    b"java/lang/ref/PhantomReference" {
        RefersTo = b"refersTo0" b"(Ljava/lang/Object;)Z",
    }
    // The runtime also gives these identities to the methods that it makes for each erased call descriptor.
    b"java/lang/invoke/MethodHandle" {
        InvokeBasic = b"invokeBasic" b"([Ljava/lang/Object;)Ljava/lang/Object;",
        LinkToStatic = b"linkToStatic" b"([Ljava/lang/Object;)Ljava/lang/Object;",
        LinkToSpecial = b"linkToSpecial" b"([Ljava/lang/Object;)Ljava/lang/Object;",
        LinkToVirtual = b"linkToVirtual" b"([Ljava/lang/Object;)Ljava/lang/Object;",
        LinkToInterface = b"linkToInterface" b"([Ljava/lang/Object;)Ljava/lang/Object;",
    }
    b"java/lang/invoke/MethodHandleImpl" {
        ProfileBoolean = b"profileBoolean" b"(Z[I)Z",
        IsCompileConstant = b"isCompileConstant" b"(Ljava/lang/Object;)Z",
    }
    b"jdk/internal/reflect/Reflection" {
        GetClassAccessFlags = b"getClassAccessFlags" b"(Ljava/lang/Class;)I",
        GetCallerClass = b"getCallerClass" b"()Ljava/lang/Class;",
    }
    b"jdk/internal/util/Preconditions" {
        CheckIndex = b"checkIndex" b"(IILjava/util/function/BiFunction;)I",
        CheckIndex = b"checkIndex" b"(JJLjava/util/function/BiFunction;)J",
    }
    b"jdk/internal/misc/Unsafe" {
        UnsafeGet = b"getBoolean" b"(Ljava/lang/Object;J)Z",
        UnsafeGet = b"getByte" b"(Ljava/lang/Object;J)B",
        UnsafeGet = b"getChar" b"(Ljava/lang/Object;J)C",
        UnsafeGet = b"getShort" b"(Ljava/lang/Object;J)S",
        UnsafeGet = b"getInt" b"(Ljava/lang/Object;J)I",
        UnsafeGet = b"getLong" b"(Ljava/lang/Object;J)J",
        UnsafeGet = b"getFloat" b"(Ljava/lang/Object;J)F",
        UnsafeGet = b"getDouble" b"(Ljava/lang/Object;J)D",
        UnsafeGet = b"getReference" b"(Ljava/lang/Object;J)Ljava/lang/Object;",
        UnsafeGet = b"getCharUnaligned" b"(Ljava/lang/Object;J)C",
        UnsafeGet = b"getShortUnaligned" b"(Ljava/lang/Object;J)S",
        UnsafeGet = b"getIntUnaligned" b"(Ljava/lang/Object;J)I",
        UnsafeGet = b"getLongUnaligned" b"(Ljava/lang/Object;J)J",
        UnsafePut = b"putBoolean" b"(Ljava/lang/Object;JZ)V",
        UnsafePut = b"putByte" b"(Ljava/lang/Object;JB)V",
        UnsafePut = b"putChar" b"(Ljava/lang/Object;JC)V",
        UnsafePut = b"putShort" b"(Ljava/lang/Object;JS)V",
        UnsafePut = b"putInt" b"(Ljava/lang/Object;JI)V",
        UnsafePut = b"putLong" b"(Ljava/lang/Object;JJ)V",
        UnsafePut = b"putFloat" b"(Ljava/lang/Object;JF)V",
        UnsafePut = b"putDouble" b"(Ljava/lang/Object;JD)V",
        UnsafePut = b"putReference" b"(Ljava/lang/Object;JLjava/lang/Object;)V",
        UnsafePut = b"putCharUnaligned" b"(Ljava/lang/Object;JC)V",
        UnsafePut = b"putShortUnaligned" b"(Ljava/lang/Object;JS)V",
        UnsafePut = b"putIntUnaligned" b"(Ljava/lang/Object;JI)V",
        UnsafePut = b"putLongUnaligned" b"(Ljava/lang/Object;JJ)V",
        UnsafeGetVolatile = b"getBooleanVolatile" b"(Ljava/lang/Object;J)Z",
        UnsafeGetVolatile = b"getByteVolatile" b"(Ljava/lang/Object;J)B",
        UnsafeGetVolatile = b"getCharVolatile" b"(Ljava/lang/Object;J)C",
        UnsafeGetVolatile = b"getShortVolatile" b"(Ljava/lang/Object;J)S",
        UnsafeGetVolatile = b"getIntVolatile" b"(Ljava/lang/Object;J)I",
        UnsafeGetVolatile = b"getLongVolatile" b"(Ljava/lang/Object;J)J",
        UnsafeGetVolatile = b"getFloatVolatile" b"(Ljava/lang/Object;J)F",
        UnsafeGetVolatile = b"getDoubleVolatile" b"(Ljava/lang/Object;J)D",
        UnsafeGetVolatile = b"getReferenceVolatile" b"(Ljava/lang/Object;J)Ljava/lang/Object;",
        UnsafePutVolatile = b"putBooleanVolatile" b"(Ljava/lang/Object;JZ)V",
        UnsafePutVolatile = b"putByteVolatile" b"(Ljava/lang/Object;JB)V",
        UnsafePutVolatile = b"putCharVolatile" b"(Ljava/lang/Object;JC)V",
        UnsafePutVolatile = b"putShortVolatile" b"(Ljava/lang/Object;JS)V",
        UnsafePutVolatile = b"putIntVolatile" b"(Ljava/lang/Object;JI)V",
        UnsafePutVolatile = b"putLongVolatile" b"(Ljava/lang/Object;JJ)V",
        UnsafePutVolatile = b"putFloatVolatile" b"(Ljava/lang/Object;JF)V",
        UnsafePutVolatile = b"putDoubleVolatile" b"(Ljava/lang/Object;JD)V",
        UnsafePutVolatile = b"putReferenceVolatile" b"(Ljava/lang/Object;JLjava/lang/Object;)V",
        UnsafePutRelease = b"putBooleanRelease" b"(Ljava/lang/Object;JZ)V",
        UnsafePutRelease = b"putByteRelease" b"(Ljava/lang/Object;JB)V",
        UnsafePutRelease = b"putCharRelease" b"(Ljava/lang/Object;JC)V",
        UnsafePutRelease = b"putShortRelease" b"(Ljava/lang/Object;JS)V",
        UnsafePutRelease = b"putFloatRelease" b"(Ljava/lang/Object;JF)V",
        UnsafePutRelease = b"putDoubleRelease" b"(Ljava/lang/Object;JD)V",
        UnsafePutRelease = b"putBooleanOpaque" b"(Ljava/lang/Object;JZ)V",
        UnsafePutRelease = b"putByteOpaque" b"(Ljava/lang/Object;JB)V",
        UnsafePutRelease = b"putCharOpaque" b"(Ljava/lang/Object;JC)V",
        UnsafePutRelease = b"putShortOpaque" b"(Ljava/lang/Object;JS)V",
        UnsafePutRelease = b"putFloatOpaque" b"(Ljava/lang/Object;JF)V",
        UnsafePutRelease = b"putDoubleOpaque" b"(Ljava/lang/Object;JD)V",
        UnsafePutRelease = b"putIntRelease" b"(Ljava/lang/Object;JI)V",
        UnsafePutRelease = b"putLongRelease" b"(Ljava/lang/Object;JJ)V",
        UnsafePutRelease = b"putReferenceRelease" b"(Ljava/lang/Object;JLjava/lang/Object;)V",
        UnsafePutRelease = b"putIntOpaque" b"(Ljava/lang/Object;JI)V",
        UnsafePutRelease = b"putLongOpaque" b"(Ljava/lang/Object;JJ)V",
        UnsafePutRelease = b"putReferenceOpaque" b"(Ljava/lang/Object;JLjava/lang/Object;)V",
        CompareAndSet = b"compareAndSetInt" b"(Ljava/lang/Object;JII)Z",
        CompareAndSet = b"compareAndSetLong" b"(Ljava/lang/Object;JJJ)Z",
        CompareAndSet = b"compareAndSetReference" b"(Ljava/lang/Object;JLjava/lang/Object;Ljava/lang/Object;)Z",
        CompareAndExchange = b"compareAndExchangeInt" b"(Ljava/lang/Object;JII)I",
        CompareAndExchange = b"compareAndExchangeLong" b"(Ljava/lang/Object;JJJ)J",
        CompareAndExchange = b"compareAndExchangeReference" b"(Ljava/lang/Object;JLjava/lang/Object;Ljava/lang/Object;)Ljava/lang/Object;",
        GetAndSet = b"getAndSetInt" b"(Ljava/lang/Object;JI)I",
        GetAndSet = b"getAndSetLong" b"(Ljava/lang/Object;JJ)J",
        GetAndSet = b"getAndSetReference" b"(Ljava/lang/Object;JLjava/lang/Object;)Ljava/lang/Object;",
        GetAndAdd = b"getAndAddInt" b"(Ljava/lang/Object;JI)I",
        GetAndAdd = b"getAndAddLong" b"(Ljava/lang/Object;JJ)J",
        CopyMemory = b"copyMemory0" b"(Ljava/lang/Object;JLjava/lang/Object;JJ)V",
        AcquireFence = b"loadFence" b"()V",
        ReleaseFence = b"storeFence" b"()V",
        FullFence = b"fullFence" b"()V",
        AllocateInstance = b"allocateInstance" b"(Ljava/lang/Class;)Ljava/lang/Object;",
    }
}
