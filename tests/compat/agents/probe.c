/* A native agent that prints what JVMTI tells it about Probed.java. */

#include <jvmti.h>
#include <stdio.h>
#include <string.h>

#define TI(function, ...) (*jvmti)->function(jvmti, __VA_ARGS__)

static jvmtiEnv *jvmti;
static jrawMonitorID monitor;
static int collections_started, collections_finished;

static void print_class(const char *event, jclass type) {
    char *signature, *generic;
    TI(GetClassSignature, type, &signature, &generic);
    if (strstr(signature, "LProbed") == signature) {
        printf("%s %s %s\n", event, signature, generic ? generic : "-");
    }
    TI(Deallocate, (unsigned char *)signature);
    TI(Deallocate, (unsigned char *)generic);
}

static void print_thread(const char *event, jthread thread) {
    jvmtiThreadInfo info;
    if (TI(GetThreadInfo, thread, &info) == JVMTI_ERROR_NONE && strcmp(info.name, "worker") == 0) {
        printf("%s %s %d %d\n", event, info.name, info.priority, info.is_daemon);
    }
}

static void print_phase(const char *event) {
    jvmtiPhase phase;
    TI(GetPhase, &phase);
    printf("%s in phase %d\n", event, phase);
}

static void print_error(jvmtiError error) {
    char *name;
    TI(GetErrorName, error, &name);
    puts(name);
}

static void on_init(jvmtiEnv *env, JNIEnv *jni, jthread thread) { print_phase("init"); }
static void on_death(jvmtiEnv *env, JNIEnv *jni) { print_phase("death"); }
static void on_load(jvmtiEnv *env, JNIEnv *jni, jthread thread, jclass type) { print_class("load", type); }
static void on_prepare(jvmtiEnv *env, JNIEnv *jni, jthread thread, jclass type) { print_class("prepare", type); }
static void on_thread_start(jvmtiEnv *env, JNIEnv *jni, jthread thread) { print_thread("start", thread); }
static void on_thread_end(jvmtiEnv *env, JNIEnv *jni, jthread thread) { print_thread("end", thread); }
static void on_collection_start(jvmtiEnv *env) { collections_started++; }
static void on_collection_finish(jvmtiEnv *env) { collections_finished++; }

static void on_exhaustion(jvmtiEnv *env, JNIEnv *jni, jint flags, const void *reserved, const char *description) {
    printf("exhausted %d %s\n", flags, description);
}

static void on_class_file(jvmtiEnv *env, JNIEnv *jni, jclass old, jobject loader, const char *name, jobject domain,
                          jint length, const unsigned char *bytes, jint *new_length, unsigned char **new_bytes) {
    if (name != NULL && strstr(name, "Probed") == name) {
        printf("file %s %d %x %d\n", name, length, bytes[0], loader != NULL);
    }
}

static void print_members(jclass type) {
    jint count, modifiers, lines, size;
    char *name, *descriptor, *generic;
    jfieldID *fields;
    TI(GetClassFields, type, &count, &fields);
    for (jint index = 0; index < count; index++) {
        TI(GetFieldName, type, fields[index], &name, &descriptor, &generic);
        TI(GetFieldModifiers, type, fields[index], &modifiers);
        printf("field %s %s %s %x\n", name, descriptor, generic, modifiers & 0xff);
    }
    jmethodID *methods;
    TI(GetClassMethods, type, &count, &methods);
    for (jint index = 0; index < count; index++) {
        jvmtiLineNumberEntry *table;
        unsigned char *code;
        TI(GetMethodName, methods[index], &name, &descriptor, NULL);
        TI(GetMethodModifiers, methods[index], &modifiers);
        TI(GetLineNumberTable, methods[index], &lines, &table);
        TI(GetBytecodes, methods[index], &size, &code);
        printf("method %s%s %x, line %d, %d bytes\n", name, descriptor, modifiers, table[0].line_number, size);
    }
    jint status;
    TI(GetClassModifiers, type, &modifiers);
    TI(GetClassStatus, type, &status);
    TI(GetSourceFileName, type, &name);
    printf("class %x %x %s\n", modifiers, status, name);
}

static void print_stack(void) {
    jvmtiFrameInfo frames[8];
    jint count, state;
    TI(GetStackTrace, NULL, 0, 8, frames, &count);
    for (jint index = 0; index < count; index++) {
        char *name;
        TI(GetMethodName, frames[index].method, &name, NULL, NULL);
        printf("at %s %ld\n", name, frames[index].location);
    }
    print_error(TI(GetStackTrace, NULL, 50, 8, frames, &count));
    TI(GetThreadState, NULL, &state);
    printf("state %x\n", state & JVMTI_JAVA_LANG_THREAD_STATE_MASK);
}

JNIEXPORT jint Java_Probed_inspect(JNIEnv *jni, jclass own, jclass type) {
    print_members(type);
    print_stack();
    print_error(TI(RawMonitorExit, monitor));
    TI(RawMonitorEnter, monitor);
    print_error(TI(RawMonitorWait, monitor, 1));
    print_error(TI(RawMonitorExit, monitor));
    print_error(TI(GetClassStatus, NULL, &(jint){0}));
    print_error(TI(SetTag, type, 1));
    (*jvmti)->ForceGarbageCollection(jvmti);
    return collections_started > 0 && collections_started == collections_finished;
}

JNIEXPORT jint Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    setvbuf(stdout, NULL, _IONBF, 0);
    if ((*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2) != JNI_OK || strcmp(options, "fail") == 0) {
        return JNI_ERR;
    }
    print_phase(options);
    const jvmtiCapabilities capabilities = {
        .can_get_bytecodes = 1,
        .can_get_line_numbers = 1,
        .can_get_source_file_name = 1,
        .can_maintain_original_method_order = 1,
        .can_generate_garbage_collection_events = 1,
        .can_generate_resource_exhaustion_heap_events = 1,
    };
    print_error(TI(AddCapabilities, &capabilities));
    const jvmtiEventCallbacks callbacks = {
        .VMInit = on_init,
        .VMDeath = on_death,
        .ThreadStart = on_thread_start,
        .ThreadEnd = on_thread_end,
        .ClassFileLoadHook = on_class_file,
        .ClassLoad = on_load,
        .ClassPrepare = on_prepare,
        .ResourceExhausted = on_exhaustion,
        .GarbageCollectionStart = on_collection_start,
        .GarbageCollectionFinish = on_collection_finish,
    };
    TI(SetEventCallbacks, &callbacks, sizeof callbacks);
    for (int event = JVMTI_EVENT_VM_INIT; event <= JVMTI_EVENT_CLASS_PREPARE; event++) {
        TI(SetEventNotificationMode, JVMTI_ENABLE, event, NULL);
    }
    for (int event = JVMTI_EVENT_RESOURCE_EXHAUSTED; event <= JVMTI_EVENT_GARBAGE_COLLECTION_FINISH; event++) {
        TI(SetEventNotificationMode, JVMTI_ENABLE, event, NULL);
    }
    print_error(TI(SetEventNotificationMode, JVMTI_ENABLE, JVMTI_EVENT_BREAKPOINT, NULL));
    TI(CreateRawMonitor, "probe", &monitor);
    return JNI_OK;
}

JNIEXPORT void Agent_OnUnload(JavaVM *vm) { puts("unloaded"); }
