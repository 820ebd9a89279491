//! Functions that the JDK's libraries import, and so must exist, but that serve only HotSpot's own machinery.

use merapi_runtime::{JavaResult, exceptions};

macro_rules! unsupported {
    ($($name:ident)*) => {
        exports! {$(
            fn $name([thread]) -> JavaResult<usize> {
                let message = concat!("Merapi does not support ", stringify!($name));
                Err(exceptions::throw(thread, "java/lang/UnsupportedOperationException", message))
            }
        )*}
    };
}

// For libverify, the verifier of old class files. Merapi has its own.
unsupported! {
    JVM_FindClassFromClass JVM_GetCPClassNameUTF JVM_GetCPFieldClassNameUTF JVM_GetCPFieldModifiers
    JVM_GetCPFieldSignatureUTF JVM_GetCPMethodClassNameUTF JVM_GetCPMethodModifiers JVM_GetCPMethodNameUTF
    JVM_GetCPMethodSignatureUTF JVM_GetClassCPEntriesCount JVM_GetClassCPTypes JVM_GetClassFieldsCount
    JVM_GetClassMethodsCount JVM_GetClassNameUTF JVM_GetFieldIxModifiers JVM_GetMethodIxArgsSize JVM_GetMethodIxByteCode
    JVM_GetMethodIxByteCodeLength JVM_GetMethodIxExceptionIndexes JVM_GetMethodIxExceptionTableEntry
    JVM_GetMethodIxExceptionTableLength JVM_GetMethodIxExceptionsCount JVM_GetMethodIxLocalsCount
    JVM_GetMethodIxMaxStack JVM_GetMethodIxModifiers JVM_GetMethodIxNameUTF JVM_GetMethodIxSignatureUTF
    JVM_IsConstructorIx JVM_IsSameClassPackage JVM_IsVMGeneratedMethodIx JVM_ReleaseUTF
}

// For writing and reading HotSpot's class data archives.
unsupported! {
    JVM_DumpClassListToFile JVM_DumpDynamicArchive JVM_LogLambdaFormInvoker
    JVM_RegisterLambdaProxyClassForArchiving
}

// This is needed only where the VM clears a thread's bindings, which Merapi never does.
unsupported! { JVM_FindScopedValueBindings }
