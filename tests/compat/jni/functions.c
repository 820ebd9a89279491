/* The natives of Functions.java. Most answer with a line of text about what they saw. */

#include <jni.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define NATIVE(result, name, ...) \
    JNIEXPORT result Java_Functions_##name(JNIEnv *env, jclass own, ##__VA_ARGS__)
#define JNI(function, ...) (*env)->function(env, __VA_ARGS__)
#define OBJECT "Ljava/lang/Object;"
#define STRING "Ljava/lang/String;"
#define EACH_PRIMITIVE(X) \
    X(Boolean, jboolean, z, "Z", 1) \
    X(Byte, jbyte, b, "B", -100) \
    X(Char, jchar, c, "C", 65000) \
    X(Short, jshort, s, "S", -30000) \
    X(Int, jint, i, "I", -2000000000) \
    X(Long, jlong, j, "J", -5000000000) \
    X(Float, jfloat, f, "F", 1.5f) \
    X(Double, jdouble, d, "D", 2.25)

static JavaVM *vm;
static jclass functions;
static char text[4096];

static void note(double value) {
    size_t length = strlen(text);
    snprintf(text + length, sizeof text - length, "%.12g ", value);
}

static jstring notes(JNIEnv *env) {
    jstring result = JNI(NewStringUTF, text);
    text[0] = 0;
    return result;
}

static const char *utf(JNIEnv *env, jstring string, char *buffer) {
    if (string == NULL) {
        return NULL;
    }
    JNI(GetStringUTFRegion, string, 0, JNI(GetStringLength, string), buffer);
    return buffer;
}

static void run(JNIEnv *env, jobject runnable) {
    JNI(CallVoidMethod, runnable, JNI(GetMethodID, JNI(GetObjectClass, runnable), "run", "()V"));
}

JNIEXPORT jint JNI_OnLoad(JavaVM *loading, void *reserved) {
    JNIEnv *env;
    vm = loading;
    note((*vm)->GetEnv(vm, (void **)&env, 0x7fff));
    note((*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_10));
    functions = JNI(NewGlobalRef, JNI(FindClass, "Functions"));
    JavaVM *again;
    note(JNI(GetJavaVM, &again) == JNI_OK && again == vm);
    return JNI_VERSION_10;
}

NATIVE(jint, version) { return (*env)->GetVersion(env); }
NATIVE(jstring, loadedWith) { return notes(env); }

/* Each of these passes its own variable arguments on as a va_list. */
#define LIST_CALLS(Name, type, ...) \
    static void list_##Name(JNIEnv *env, jobject receiver, jclass base, jmethodID method, jmethodID fixed, ...) { \
        va_list list; \
        va_start(list, fixed); \
        note(JNI(Call##Name##MethodV, receiver, method, list)); \
        va_end(list); \
        va_start(list, fixed); \
        note(JNI(CallNonvirtual##Name##MethodV, receiver, base, method, list)); \
        va_end(list); \
        va_start(list, fixed); \
        note(JNI(CallStatic##Name##MethodV, base, fixed, list)); \
        va_end(list); \
    }
EACH_PRIMITIVE(LIST_CALLS)

NATIVE(jstring, calls, jobject receiver, jclass base) {
    jmethodID method = JNI(GetMethodID, base, "v", "()V");
    JNI(CallVoidMethod, receiver, method);
    if ((*env)->ExceptionCheck(env)) {
        return NULL;
    }
    JNI(CallNonvirtualVoidMethodA, receiver, base, method, NULL);
    JNI(CallStaticVoidMethod, base, JNI(GetStaticMethodID, base, "sv", "()V"));
    jmethodID fixed;
    jvalue argument;
#define CALLS(Name, type, letter, descriptor, value) \
    method = JNI(GetMethodID, base, #letter, "(" descriptor ")" descriptor); \
    fixed = JNI(GetStaticMethodID, base, "s" #letter, "(" descriptor ")" descriptor); \
    argument.j = -1; \
    argument.letter = value; \
    note(JNI(Call##Name##Method, receiver, method, (type)(value))); \
    note(JNI(Call##Name##MethodA, receiver, method, &argument)); \
    note(JNI(CallNonvirtual##Name##Method, receiver, base, method, (type)(value))); \
    note(JNI(CallNonvirtual##Name##MethodA, receiver, base, method, &argument)); \
    note(JNI(CallStatic##Name##Method, base, fixed, (type)(value))); \
    note(JNI(CallStatic##Name##MethodA, base, fixed, &argument)); \
    list_##Name(env, receiver, base, method, fixed, (type)(value));
    EACH_PRIMITIVE(CALLS)
    method = JNI(GetMethodID, base, "l", "(" OBJECT ")" OBJECT);
    argument.l = functions;
    note(JNI(IsSameObject, JNI(CallObjectMethodA, receiver, method, &argument), own));
    note(JNI(IsSameObject, JNI(CallNonvirtualObjectMethod, receiver, base, method, functions), own));
    return JNI(CallStaticObjectMethod, base, JNI(GetStaticMethodID, base, "sl", "(" OBJECT ")" OBJECT), notes(env));
}

NATIVE(jstring, fields, jobject object, jclass base) {
    jfieldID field;
#define FIELDS(Name, type, letter, descriptor, value) \
    field = JNI(GetFieldID, base, #letter, descriptor); \
    JNI(Set##Name##Field, object, field, value); \
    note(JNI(Get##Name##Field, object, field)); \
    field = JNI(GetStaticFieldID, base, "s" #letter, descriptor); \
    JNI(SetStatic##Name##Field, base, field, value); \
    note(JNI(GetStatic##Name##Field, base, field));
    EACH_PRIMITIVE(FIELDS)
    field = JNI(GetFieldID, base, "l", OBJECT);
    jfieldID fixed = JNI(GetStaticFieldID, base, "sl", OBJECT);
    jobject previous = JNI(GetStaticObjectField, base, fixed);
    JNI(SetStaticObjectField, base, fixed, JNI(GetObjectField, object, field));
    JNI(SetObjectField, object, field, previous);
    return notes(env);
}

NATIVE(jstring, many, jbyte a, jdouble b, jchar c, jfloat d, jobject e, jlong f, jdouble g, jshort h, jboolean i,
       jdouble j, jdouble k, jdouble l, jfloat m, jdouble n, jdouble o, jobject p, jfloat q, jint r) {
    jmethodID echo = JNI(GetMethodID, functions, "echo", "(BDCF" OBJECT "JDSZDDDFDD" OBJECT "FI)" STRING);
    return JNI(CallObjectMethod, own, echo, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r);
}

static jobject construct_from_list(JNIEnv *env, jclass type, jmethodID constructor, ...) {
    va_list list;
    va_start(list, constructor);
    jobject result = JNI(NewObjectV, type, constructor, list);
    va_end(list);
    return result;
}

NATIVE(jobject, construct, jclass type, jint form) {
    jmethodID constructor = JNI(GetMethodID, type, "<init>", "(FJ)V");
    const jvalue arguments[] = {{.f = 0.5f}, {.j = 3}};
    return form == 0   ? JNI(NewObject, type, constructor, 1.5f, (jlong)1)
           : form == 1 ? construct_from_list(env, type, constructor, 2.5f, (jlong)2)
                       : JNI(NewObjectA, type, constructor, arguments);
}

NATIVE(jobject, allocate, jclass type) { return JNI(AllocObject, type); }
NATIVE(jobject, find, jstring name) { return JNI(FindClass, utf(env, name, (char[99]){0})); }
NATIVE(jobject, superclass, jclass type) { return JNI(GetSuperclass, type); }
NATIVE(jobject, module, jclass type) { return JNI(GetModule, type); }

NATIVE(jobject, define, jstring name, jobject loader, jbyteArray array) {
    jbyte *bytes = JNI(GetByteArrayElements, array, NULL);
    jclass result = JNI(DefineClass, utf(env, name, (char[99]){0}), loader, bytes, JNI(GetArrayLength, array));
    JNI(ReleaseByteArrayElements, array, bytes, JNI_ABORT);
    return result;
}

NATIVE(jobject, member, jclass type, jstring java_name, jstring java_descriptor, jboolean is_static) {
    char name[99], descriptor[99];
    utf(env, java_name, name);
    if (utf(env, java_descriptor, descriptor)[0] == '(') {
        jmethodID method = (is_static ? (*env)->GetStaticMethodID : (*env)->GetMethodID)(env, type, name, descriptor);
        return method ? JNI(ToReflectedMethod, type, method, is_static) : NULL;
    }
    jfieldID field = (is_static ? (*env)->GetStaticFieldID : (*env)->GetFieldID)(env, type, name, descriptor);
    return field ? JNI(ToReflectedField, type, field, is_static) : NULL;
}

NATIVE(jobject, roundTrip, jobject member, jboolean is_field, jboolean is_static) {
    jclass integer = JNI(FindClass, "java/lang/Integer");
    return is_field ? JNI(ToReflectedField, integer, JNI(FromReflectedField, member), is_static)
                    : JNI(ToReflectedMethod, own, JNI(FromReflectedMethod, member), is_static);
}

NATIVE(jobject, callByName, jobject receiver, jclass type, jstring name) {
    return JNI(CallObjectMethod, receiver, JNI(GetMethodID, type, utf(env, name, (char[99]){0}), "()" STRING));
}

NATIVE(jstring, relation, jclass a, jclass b, jobject object) {
    note(JNI(IsAssignableFrom, a, b));
    note(JNI(IsInstanceOf, object, b));
    return notes(env);
}

NATIVE(jstring, arrays) {
#define ARRAYS(Name, type, letter, descriptor, value) \
    { \
        type##Array array = JNI(New##Name##Array, 4); \
        type values[4] = {value}; \
        JNI(Set##Name##ArrayRegion, array, 1, 1, values); \
        type *elements = JNI(Get##Name##ArrayElements, array, NULL); \
        elements[2] = elements[1]; \
        JNI(Release##Name##ArrayElements, array, elements, JNI_COMMIT); \
        elements[3] = elements[1]; \
        JNI(Release##Name##ArrayElements, array, elements, JNI_ABORT); \
        JNI(Get##Name##ArrayRegion, array, 0, JNI(GetArrayLength, array), values); \
        for (int index = 0; index < 4; index++) { \
            note(values[index]); \
        } \
    }
    EACH_PRIMITIVE(ARRAYS)
    return notes(env);
}

NATIVE(jobject, filled, jint length, jclass component, jobject initial) {
    return JNI(NewObjectArray, length, component, initial);
}

NATIVE(jobject, swapElement, jobjectArray array, jint index, jobject value) {
    jobject previous = JNI(GetObjectArrayElement, array, index);
    if (!(*env)->ExceptionCheck(env)) {
        JNI(SetObjectArrayElement, array, index, value);
    }
    return previous;
}

NATIVE(jintArray, region, jintArray array, jint start, jint count) {
    jint values[3];
    JNI(GetIntArrayRegion, array, start, count, values);
    if ((*env)->ExceptionCheck(env)) {
        return NULL;
    }
    jintArray result = JNI(NewIntArray, count);
    JNI(SetIntArrayRegion, result, 0, count, values);
    return result;
}

NATIVE(jobjectArray, strings, jstring string, jint start, jint count) {
    jchar units[20];
    char bytes[60];
    JNI(GetStringRegion, string, start, count, units);
    if ((*env)->ExceptionCheck(env)) {
        return NULL;
    }
    jobjectArray copies = JNI(NewObjectArray, 6, JNI(GetObjectClass, string), NULL);
    JNI(SetObjectArrayElement, copies, 0, JNI(NewString, units, count));
    memset(bytes, '?', sizeof bytes);
    JNI(GetStringUTFRegion, string, start, count, bytes);
    JNI(SetObjectArrayElement, copies, 1, JNI(NewStringUTF, bytes));
    jsize length = JNI(GetStringLength, string);
    const jchar *chars = JNI(GetStringChars, string, NULL);
    JNI(SetObjectArrayElement, copies, 2, JNI(NewString, chars, length));
    JNI(ReleaseStringChars, string, chars);
    chars = JNI(GetStringCritical, string, NULL);
    memcpy(units, chars, sizeof(jchar) * length);
    JNI(ReleaseStringCritical, string, chars);
    JNI(SetObjectArrayElement, copies, 3, JNI(NewString, units, length));
    const char *encoded = JNI(GetStringUTFChars, string, NULL);
    JNI(SetObjectArrayElement, copies, 4, JNI(NewStringUTF, encoded));
    note((double)strlen(encoded));
    note(JNI(GetStringUTFLength, string));
    JNI(ReleaseStringUTFChars, string, encoded);
    JNI(SetObjectArrayElement, copies, 5, notes(env));
    return copies;
}

NATIVE(jstring, fromBytes, jbyteArray array) {
    jbyte bytes[20];
    JNI(GetByteArrayRegion, array, 0, JNI(GetArrayLength, array), bytes);
    return JNI(NewStringUTF, (const char *)bytes);
}

NATIVE(jlong, sumCritically, jlongArray array) {
    jlong sum = 0;
    jsize length = JNI(GetArrayLength, array);
    jlong *values = JNI(GetPrimitiveArrayCritical, array, NULL);
    for (jsize index = 0; index < length; index++) {
        sum += values[index];
    }
    JNI(ReleasePrimitiveArrayCritical, array, values, 0);
    return sum;
}

NATIVE(void, raise, jclass type, jstring message) { JNI(ThrowNew, type, utf(env, message, (char[99]){0})); }
NATIVE(void, rethrow, jthrowable exception) { JNI(Throw, exception); }

NATIVE(jobject, caught, jobject action, jboolean describe) {
    run(env, action);
    jthrowable exception = (*env)->ExceptionOccurred(env);
    (describe ? (*env)->ExceptionDescribe : (*env)->ExceptionClear)(env);
    return exception;
}

NATIVE(jstring, references, jobject object, jobject collect) {
    note(JNI(EnsureLocalCapacity, 100));
    note(JNI(EnsureLocalCapacity, -1));
    note(JNI(PushLocalFrame, 1));
    jweak doomed = JNI(NewWeakGlobalRef, JNI(NewIntArray, 1));
    jobject global = JNI(NewGlobalRef, JNI(NewIntArray, 2));
    jweak kept = JNI(NewWeakGlobalRef, global);
    JNI(PushLocalFrame, 1);
    jobject survivor = JNI(PopLocalFrame, JNI(PopLocalFrame, JNI(NewIntArray, 3)));
    run(env, collect);
    note(JNI(GetArrayLength, survivor));
    note(JNI(GetArrayLength, kept));
    note(JNI(IsSameObject, doomed, NULL));
    note(JNI(NewLocalRef, doomed) == NULL && JNI(NewGlobalRef, doomed) == NULL);
    note(JNI(GetObjectRefType, object));
    note(JNI(GetObjectRefType, global));
    note(JNI(GetObjectRefType, kept));
    note(JNI(GetObjectRefType, NULL));
    JNI(DeleteGlobalRef, global);
    run(env, collect);
    note(JNI(IsSameObject, kept, NULL));
    JNI(DeleteWeakGlobalRef, kept);
    JNI(DeleteWeakGlobalRef, doomed);
    JNI(DeleteGlobalRef, NULL);
    JNI(DeleteLocalRef, NULL);
    return notes(env);
}

/* The reference that is deleted is never the newest. */
NATIVE(jlong, walk, jobjectArray list, jint laps) {
    jlong length = 0;
    for (jint lap = 0; lap < laps; lap++) {
        jobjectArray next = JNI(GetObjectArrayElement, list, 0);
        JNI(DeleteLocalRef, list);
        list = next;
        length += JNI(GetArrayLength, list);
    }
    return length;
}

NATIVE(jint, locked, jobject object, jobject action, jboolean enter) {
    if (enter && JNI(MonitorEnter, object) != JNI_OK) {
        return 1;
    }
    run(env, action);
    return JNI(MonitorExit, object);
}

NATIVE(void, deleteArguments, jobject object) {
    JNI(DeleteLocalRef, object);
    JNI(DeleteLocalRef, own);
    JNI(NewIntArray, 1);
}

static char buffer_bytes[8] = "buffer";

NATIVE(jobject, buffer, jlong capacity) { return JNI(NewDirectByteBuffer, buffer_bytes, capacity); }

NATIVE(jstring, describeBuffer, jobject buffer) {
    jlong capacity = JNI(GetDirectBufferCapacity, buffer);
    note((double)capacity);
    note(capacity >= 0 && JNI(GetDirectBufferAddress, buffer) == buffer_bytes);
    return notes(env);
}

static jint one(void) { return 1; }
static jint two(void) { return 2; }

NATIVE(jint, register, jstring java_name, jstring java_descriptor, jint which) {
    char name[99], descriptor[99];
    utf(env, java_name, name);
    utf(env, java_descriptor, descriptor);
    const JNINativeMethod method = {name, descriptor, which == 1 ? (void *)one : (void *)two};
    return which == 0 ? JNI(UnregisterNatives, own) : JNI(RegisterNatives, own, &method, 1);
}

struct visit {
    char name[99];
    jboolean is_daemon;
};

static void *visit(void *argument) {
    struct visit *plan = argument;
    JNIEnv *env;
    if ((*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_2) != JNI_EDETACHED) {
        return NULL;
    }
    JavaVMAttachArgs arguments = {JNI_VERSION_1_2, plan->name, NULL};
    (plan->is_daemon ? (*vm)->AttachCurrentThreadAsDaemon : (*vm)->AttachCurrentThread)(vm, (void **)&env, &arguments);
    jclass found = JNI(FindClass, "Functions");
    jmethodID describe = JNI(GetStaticMethodID, found, "describeThread", "()" OBJECT);
    jobject description = JNI(NewGlobalRef, JNI(CallStaticObjectMethod, found, describe));
    (*vm)->DetachCurrentThread(vm);
    return description;
}

NATIVE(jobject, onAttachedThread, jstring name, jboolean is_daemon) {
    struct visit plan = {.is_daemon = is_daemon};
    utf(env, name, plan.name);
    pthread_t thread;
    void *description = NULL;
    pthread_create(&thread, NULL, visit, &plan);
    pthread_join(thread, &description);
    return description;
}

NATIVE(jstring, overloaded___3I) { return JNI(NewStringUTF, "of an array"); }
NATIVE(jstring, overloaded__Ljava_lang_String_2) { return JNI(NewStringUTF, "of a string"); }
NATIVE(jint, odd_1_00024_000e9) { return 9; }

JNIEXPORT void Java_Faults_fault(JNIEnv *env, jclass own, volatile jint *address) { *address = 1; }
JNIEXPORT void Java_Faults_giveUp(JNIEnv *env, jclass own) { JNI(FatalError, "giving up"); }

JNIEXPORT void Java_Faults_err(JNIEnv *env, jclass own, jint mistake, jobject text) {
    jobject array = JNI(NewIntArray, 1);
    jobject other = JNI(NewLocalRef, text);
    jmethodID length = JNI(GetMethodID, JNI(GetObjectClass, text), "length", "()I");
    switch (mistake) {
    case 0:
        JNI(ThrowNew, JNI(FindClass, "java/lang/Error"), "ignored");
        JNI(GetArrayLength, array);
        (*env)->ExceptionClear(env);
        break;
    case 1:
        JNI(DeleteLocalRef, other);
        JNI(GetObjectClass, other);
        break;
    case 2: JNI(DeleteGlobalRef, other); break;
    case 3: JNI(GetArrayLength, text); break;
    case 4: JNI(GetLongArrayElements, array, NULL); break;
    case 5: JNI(GetStringLength, array); break;
    case 6: JNI(GetMethodID, text, "length", "()I"); break;
    case 7: JNI(CallIntMethod, array, length); break;
    case 8: JNI(GetLongField, text, JNI(GetFieldID, JNI(GetObjectClass, text), "hash", "I")); break;
    default: JNI(ThrowNew, own, "no exception");
    }
}
