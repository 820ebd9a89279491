/* A native agent that answers with the length of its options. */

#include <jvmti.h>
#include <string.h>

JNIEXPORT jint Agent_OnAttach(JavaVM *vm, char *options, void *reserved) { return (jint)strlen(options); }
