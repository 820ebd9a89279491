/* A native agent that disposes of its environment at its first breakpoint in Probed.steps. */

#include <jvmti.h>
#include <stdio.h>
#include <string.h>

static void on_prepare(jvmtiEnv *env, JNIEnv *jni, jthread thread, jclass type) {
    char *signature;
    (*env)->GetClassSignature(env, type, &signature, NULL);
    if (strcmp(signature, "LProbed;") == 0) {
        jint count;
        jmethodID *methods;
        (*env)->GetClassMethods(env, type, &count, &methods);
        for (jint index = 0; index < count; index++) {
            char *name;
            (*env)->GetMethodName(env, methods[index], &name, NULL, NULL);
            if (strcmp(name, "steps") == 0) {
                (*env)->SetBreakpoint(env, methods[index], 0);
            }
        }
        (*env)->SetEventNotificationMode(env, JVMTI_ENABLE, JVMTI_EVENT_BREAKPOINT, NULL);
        (*env)->SetTag(env, type, 1);
    }
}

static void on_breakpoint(jvmtiEnv *env, JNIEnv *jni, jthread thread, jmethodID method, jlocation location) {
    printf("disposed: %d\n", (*env)->DisposeEnvironment(env));
    fflush(stdout);
}

JNIEXPORT jint Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    const jvmtiCapabilities capabilities = {.can_generate_breakpoint_events = 1, .can_tag_objects = 1};
    const jvmtiEventCallbacks callbacks = {.ClassPrepare = on_prepare, .Breakpoint = on_breakpoint};
    jvmtiEnv *env;
    return (*vm)->GetEnv(vm, (void **)&env, JVMTI_VERSION_1_2) || (*env)->AddCapabilities(env, &capabilities) ||
           (*env)->SetEventCallbacks(env, &callbacks, sizeof callbacks) ||
           (*env)->SetEventNotificationMode(env, JVMTI_ENABLE, JVMTI_EVENT_CLASS_PREPARE, NULL);
}
