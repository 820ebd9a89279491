/* Embeds the VM in the library that its first argument names. The other arguments are options. */

#include <dlfcn.h>
#include <jni.h>
#include <stdio.h>
#include <string.h>

#define MAX_OPTIONS 8

static void on_exit_call(jint status) {
    printf("exit hook %d\n", status);
    fflush(stdout);
}

static void on_abort(void) {
    puts("abort hook");
    fflush(stdout);
}

static jint on_print(FILE *file, const char *format, va_list arguments) {
    char text[1024];
    int length = vsnprintf(text, sizeof text, format, arguments);
    if (strstr(text, "giving up") != NULL || strstr(text, "Too small") != NULL) {
        puts("print hook");
        fflush(stdout);
    }
    return length;
}

int main(int count, char **arguments) {
    void *library = dlopen(arguments[1], RTLD_NOW);
    if (library == NULL) {
        puts(dlerror());
        return 2;
    }
    jint (*create)(JavaVM **, JNIEnv **, JavaVMInitArgs *) = dlsym(library, "JNI_CreateJavaVM");
    jint (*created)(JavaVM **, jsize, jsize *) = dlsym(library, "JNI_GetCreatedJavaVMs");
    JavaVMOption options[MAX_OPTIONS] = {{"exit", on_exit_call}, {"-Xunheard-of", NULL}, {"abort", on_abort}};
    options[3] = (JavaVMOption){"vfprintf", on_print};
    for (int index = 2; index < count && index + 2 < MAX_OPTIONS; index++) {
        options[index + 2].optionString = arguments[index];
    }
    JavaVMInitArgs settings = {JNI_VERSION_1_8, count + 2, options, JNI_TRUE};
    JavaVM *vm, *found;
    JNIEnv *env;
    jsize vms;
    created(&found, 1, &vms);
    printf("%d before\n", vms);
    printf("created: %d\n", create(&vm, &env, &settings));
    printf("again: %d\n", create(&found, &(JNIEnv *){NULL}, &settings));
    fflush(stdout);

    jclass guest = (*env)->FindClass(env, "Guest");
    jmethodID run = (*env)->GetStaticMethodID(env, guest, "run", "()I");
    jint result = (*env)->CallStaticIntMethod(env, guest, run);
    printf("result: %d\n", result);
    fflush(stdout);
    if (result < 0) {
        (*env)->FatalError(env, "giving up");
    }
    printf("destroyed: %d\n", (*vm)->DestroyJavaVM(vm));
    return 0;
}
