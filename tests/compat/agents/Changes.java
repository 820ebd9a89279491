import static support.Check.all;
import static support.Check.classBytes;
import static support.Check.once;
import static support.Check.onceRun;

import com.sun.tools.attach.VirtualMachine;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.instrument.ClassDefinition;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.security.ProtectionDomain;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.function.Supplier;

/** A Java agent that changes its own program. With a jar as its argument, it attaches once that program is hot. */
public class Changes {
    static final int HOT = 3000;
    static Instrumentation instrumentation;
    static volatile boolean isStopping;

    @Retention(RetentionPolicy.RUNTIME)
    @interface Label {
        String value();
    }

    interface Shape {
        default String sides() {
            return "sides-old";
        }
    }

    static final class Subject implements Shape {
        int oldField = 1;
        int newField = 2;

        @Label("label-old")
        static String fixed() {
            return "fixed-old";
        }

        int getter() {
            return oldField;
        }

        Supplier<String> lambda() {
            return () -> "lambda-old" + oldField;
        }

        static String running(Runnable change) {
            change.run();
            return "running-old " + fixed();
        }

        static void fail() {
            throw new IllegalStateException("failure-old");
        }
    }

    static final class Late {
        static String text() {
            return "late-old";
        }
    }

    static final class Other {
        int value;

        void first() {}
    }

    public static void premain(String options, Instrumentation given) {
        System.out.println("premain " + options);
        instrumentation = given;
    }

    public static void agentmain(String options, Instrumentation given) {
        System.out.println("agentmain " + options);
        instrumentation = given;
    }

    static byte[] replaced(byte[] bytes, String... pairs) {
        String text = new String(bytes, StandardCharsets.ISO_8859_1);
        for (int i = 0; i < pairs.length; i += 2) {
            text = text.replace(pairs[i], pairs[i + 1]);
        }
        return text.getBytes(StandardCharsets.ISO_8859_1);
    }

    static ClassFileTransformer replacing(String prefix, String... pairs) {
        return new ClassFileTransformer() {
            @Override
            public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain,
                byte[] bytes) {
                return name != null && name.startsWith(prefix) ? replaced(bytes, pairs) : null;
            }
        };
    }

    static void redefine(Class<?> type, String... pairs) {
        try {
            instrumentation.redefineClasses(new ClassDefinition(type, replaced(classBytes(type.getName()), pairs)));
        } catch (ReflectiveOperationException | java.lang.instrument.UnmodifiableClassException e) {
            throw new IllegalStateException(e);
        }
    }

    static final MethodHandle HANDLE;
    static final Method METHOD;
    static final Supplier<String> LAMBDA = new Subject().lambda();

    static {
        try {
            HANDLE = MethodHandles.lookup().findStatic(Subject.class, "fixed", MethodType.methodType(String.class));
            METHOD = Subject.class.getDeclaredMethod("fixed");
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
    }

    static Object[] observe(Subject subject) throws Throwable {
        return all(Subject.fixed(), subject.getter(), ((Shape) subject).sides(), (String) HANDLE.invokeExact(),
            METHOD.invoke(null), LAMBDA.get(), subject.lambda().get(), java.util.Optional.empty().toString());
    }

    /** The first outcome counts as much as the last, which comes from optimised code. */
    static void show() throws Throwable {
        Subject subject = new Subject();
        Object[] first = observe(subject);
        boolean isSteady = true;
        for (int i = 0; i < HOT; i++) {
            isSteady &= Arrays.equals(first, observe(subject));
        }
        Label label = Subject.class.getDeclaredMethod("fixed").getAnnotation(Label.class);
        System.out.println(Arrays.toString(first) + " " + isSteady + " " + label.value());
    }

    /** Makes the getter read the other field, by turning its `getfield` into one with another pool index. */
    static byte[] withOtherGetter() {
        byte[] bytes = classBytes(Subject.class.getName());
        String text = new String(bytes, StandardCharsets.ISO_8859_1);
        int store = text.indexOf("\u002a\u0005\u00b5");
        int load = text.indexOf("\u002a\u00b4");
        bytes[load + 3] = bytes[store + 4];
        return bytes;
    }

    static int spin(Subject subject) {
        int seen;
        do {
            seen = subject.getter();
        } while (seen == 1 && !isStopping);
        return seen;
    }

    /** Is slow enough to stay in the code that it started in. */
    static int watch(Subject subject, int turns) throws InterruptedException {
        for (int turn = 1; turn < turns && subject.getter() == 1; turn++) {
            Thread.sleep(10);
        }
        return subject.getter();
    }

    static void whileAnotherThreadSpins() throws Throwable {
        Thread spinner = new Thread(() -> System.out.println("the spinner saw " + spin(new Subject())));
        spinner.start();
        Thread.sleep(200);
        instrumentation.redefineClasses(new ClassDefinition(Subject.class, withOtherGetter()));
        spinner.join(60_000);
        isStopping = true;
    }

    public static void main(String[] args) throws Throwable {
        show();
        for (int i = 0; i < HOT / 10; i++) {
            watch(new Subject(), 1);
        }
        FutureTask<Integer> watcher = new FutureTask<>(() -> watch(new Subject(), 3000));
        new Thread(watcher).start();
        if (args.length > 0) {
            VirtualMachine own = VirtualMachine.attach(Long.toString(ProcessHandle.current().pid()));
            own.loadAgent(args[0], "attached");
            own.detach();
        }
        whileAnotherThreadSpins();
        System.out.println("the watcher saw " + watcher.get());
        show();

        ClassFileTransformer renewing = replacing("Changes$", "-old", "-new");
        ClassFileTransformer library = replacing("java/util/Optional", "Optional.empty", "Optional.EMPTY");
        instrumentation.addTransformer(renewing, true);
        instrumentation.addTransformer(library, true);
        once(Late::text);
        instrumentation.retransformClasses(Subject.class, Shape.class, java.util.Optional.class);
        show();
        onceRun(Subject::fail);
        instrumentation.removeTransformer(renewing);
        instrumentation.removeTransformer(library);
        instrumentation.retransformClasses(Subject.class, Shape.class, Late.class, java.util.Optional.class);
        show();
        once(Late::text);

        once(() -> Subject.running(() -> {
            redefine(Subject.class, "-old", "-3rd");
            System.gc();
        }));
        once(() -> Subject.running(() -> {}));
        refusals();
        once(() -> all(instrumentation.getObjectSize(new long[100]) >= 800,
            instrumentation.isModifiableClass(int.class),
            instrumentation.isModifiableClass(LAMBDA.getClass()), instrumentation.isModifiableClass(String.class),
            List.of(instrumentation.getAllLoadedClasses()).containsAll(List.of(Late.class, int[].class)),
            List.of(instrumentation.getInitiatedClasses(Changes.class.getClassLoader())).contains(Late.class)));
    }

    static void refusals() {
        onceRun(() -> redefine(Other.class, "value", "eulav"));
        once(() -> support.Check.thrown(() -> redefine(Other.class, "first", "tsrif")));
        onceRun(() -> redefine(Other.class, "Changes$Other", "Changes$Rehto"));
        onceRun(() -> redefine(Other.class, "java/lang/Object", "java/lang/Number"));
        onceRun(() -> redefine(Other.class, "\u00ca\u00fe", "??"));
        onceRun(() -> redefine(Subject.class, "\u002a\u00b4", "\u0003\u00b4"));
        onceRun(() -> instrumentation.retransformClasses(int[].class));
        once(Subject::fixed);
    }
}
