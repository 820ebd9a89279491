import static support.Check.all;
import static support.Check.classBytes;
import static support.Check.hot;
import static support.Check.hotRun;
import static support.Check.once;
import static support.Check.onceRun;

import java.nio.ByteBuffer;
import java.util.AbstractList;
import java.util.List;

/** The JNI table's functions, called from functions.c. */
@SuppressWarnings({"removal", "restricted"})
public class Functions {
    interface Greeter {
        String CONSTANT = String.valueOf(7);

        default String greet() {
            return "default";
        }
    }

    static class Base implements Greeter {
        static boolean sz;
        static byte sb;
        static char sc;
        static short ss;
        static int si;
        static long sj;
        static float sf;
        static double sd;
        static Object sl;
        boolean z;
        byte b;
        char c;
        short s;
        int i;
        volatile long j;
        float f;
        double d;
        Object l = "initial";

        Base() {}

        Base(float f, long j) {
            this.f = f;
            this.j = j;
        }

        static boolean sz(boolean v) { return !v; }
        static byte sb(byte v) { return (byte) -v; }
        static char sc(char v) { return (char) -v; }
        static short ss(short v) { return (short) -v; }
        static int si(int v) { return -v; }
        static long sj(long v) { return -v; }
        static float sf(float v) { return -v; }
        static double sd(double v) { return -v; }
        static Object sl(Object v) { return List.of(v); }
        static void sv() { si++; }
        boolean z(boolean v) { return v; }
        byte b(byte v) { return v; }
        char c(char v) { return v; }
        short s(short v) { return v; }
        int i(int v) { return v; }
        long j(long v) { return v; }
        float f(float v) { return v; }
        double d(double v) { return v; }
        Object l(Object v) { return v; }
        void v() { i++; }

        @Override
        public String toString() {
            return List.of(z, b, (int) c, s, i, j, f, d, "" + l, sz, sb, (int) sc, ss, si, sj, sf, sd, "" + sl) + "";
        }
    }

    static class Derived extends Base {
        @Override int i(int v) { return v + 1; }
        @Override double d(double v) { return v + 1; }
        @Override Object l(Object v) { return "overridden"; }
        @Override void v() { i += 100; }
    }

    static class Failing {
        static int value = 1 / Integer.parseInt("0");
    }

    static native int version();
    static native Object calls(Base receiver, Class<?> base);
    static native String fields(Base object, Class<?> base);
    static native String arrays();
    static native Object construct(Class<?> type, int form);
    static native Object allocate(Class<?> type);
    static native Object find(String name);
    static native Object define(String name, ClassLoader loader, byte[] bytes);
    static native Object member(Class<?> type, String name, String descriptor, boolean isStatic);
    static native Object roundTrip(Object member, boolean isField, boolean isStatic);
    static native Object callByName(Object receiver, Class<?> type, String name);
    static native String relation(Class<?> a, Class<?> b, Object object);
    static native Object superclass(Class<?> type);
    static native Object module(Object type);
    static native Object[] filled(int length, Class<?> component, Object initial);
    static native Object swapElement(Object[] array, int index, Object value);
    static native int[] region(int[] array, int start, int count);
    static native Object[] strings(String text, int start, int count);
    static native String fromBytes(byte[] modifiedUtf8);
    static native long sumCritically(long[] values);
    static native void raise(Class<?> type, String message);
    static native Object caught(Runnable action, boolean describe);
    static native void rethrow(Throwable exception);
    static native String references(Object object, Runnable collect);
    static native long walk(Object[] list, int laps);
    static native int locked(Object object, Runnable action, boolean enter);
    static synchronized native void deleteArguments(Object object);
    static native ByteBuffer buffer(long capacity);
    static native String describeBuffer(Object buffer);
    static native int register(String name, String descriptor, int which);
    static native int registered();
    static native Object onAttachedThread(String name, boolean isDaemon);
    static native String overloaded(int[] values);
    static native String overloaded(String text);
    static native int odd_$\u00e9();
    static native void missing(int[][] a, String b);
    static native String loadedWith();

    native String many(byte a, double b, char c, float d, Object e, long f, double g, short h, boolean i, double j,
        double k, double l, float m, double n, double o, Object p, float q, int r);

    String echo(byte a, double b, char c, float d, Object e, long f, double g, short h, boolean i, double j,
        double k, double l, float m, double n, double o, Object p, float q, int r) {
        System.gc();
        return List.of(a, b, (int) c, d, e, f, g, h, i, j, k, l, m, n, o, "" + p, q, r).toString();
    }

    static Object describeThread() {
        Thread thread = Thread.currentThread();
        return List.of(thread.getName(), thread.isDaemon(), thread.getThreadGroup().getName());
    }

    public static void main(String[] args) {
        onceRun(() -> System.load("/absent/libabsent.so"));
        System.loadLibrary("functions");
        once(() -> all(version(), loadedWith()));
        members();
        classes();
        arraysAndStrings();
        exceptions();
        references();
        binding();
    }

    static void members() {
        Base derived = new Derived();
        once(() -> all(calls(derived, Base.class), derived));
        once(() -> all(fields(derived, Base.class), derived));
        once(() -> calls(null, Base.class));
        once(() -> new Functions().many((byte) -1, 2.5, '\uffff', 3.5f, "e", -1L << 40, 4, (short) -5, true, 6, 7, 8, 9,
            10, 11, null, 12.5f, -13));
        hot(() -> all(construct(Base.class, 0), construct(Base.class, 1), construct(Base.class, 2)));
        for (Class<?> type : List.of(Base.class, Greeter.class, AbstractList.class, int.class, int[].class,
            Class.class)) {
            once(() -> allocate(type));
        }
        once(() -> member(Derived.class, "greet", "()Ljava/lang/String;", false));
        once(() -> member(Derived.class, "si", "(I)I", true));
        once(() -> member(Derived.class, "si", "(I)I", false));
        once(() -> member(Derived.class, "i", "(I)I", true));
        once(() -> member(Derived.class, "un" + "heardOf".toUpperCase(), "()V", false));
        once(() -> member(Derived.class, "<init>", "(FJ)V", false));
        once(() -> member(Base.class, "<init>", "(FJ)V", false));
        once(() -> member(Greeter.class, "hashCode", "()I", false));
        once(() -> member(Derived.class, "j", "J", false));
        once(() -> member(Derived.class, "j", "I", false));
        once(() -> member(Derived.class, "j", "J", true));
        once(() -> member(Derived.class, "CONSTANT", "Ljava/lang/String;", true));
        once(() -> roundTrip(String.class.getMethod("length"), false, false));
        once(() -> roundTrip(String.class.getConstructor(), false, false));
        once(() -> roundTrip(Integer.class.getField("MAX_VALUE"), true, true));
        hot(() -> callByName(derived, Greeter.class, "greet"));
        once(() -> callByName(List.of(1), Object.class, "toString"));
        once(() -> callByName("text", CharSequence.class, "toString"));
    }

    static void classes() {
        for (String name : new String[] {"java/util/Map$Entry", "[[I", "[LFunctions;", "java.lang.String", "Absent",
            "Ljava/lang/String;", "Functions$Failing", "", null}) {
            once(() -> find(name));
        }
        ClassLoader loader = new ClassLoader() {};
        once(() -> define("Other", loader, classBytes("Functions$Failing")));
        once(() -> ((Class<?>) define(null, loader, classBytes("Functions$Failing"))).getClassLoader() == loader);
        once(() -> define("Empty", loader, new byte[0]));
        once(() -> all(relation(String.class, CharSequence.class, "a"), relation(Object.class, String.class, null),
            relation(int.class, int.class, 1), relation(int.class, Object.class, 1),
            relation(String[].class, Object[].class, new int[0])));
        once(() -> all(superclass(Derived.class), superclass(Greeter.class), superclass(int[].class),
            superclass(int.class), superclass(Object.class)));
        once(() -> all(module(String.class), module(int[].class)));
        once(() -> module(null));
    }

    static void arraysAndStrings() {
        hot(Functions::arrays);
        hot(() -> all(filled(2, String.class, "x"), filled(1, int[].class, null).getClass()));
        once(() -> filled(-1, String.class, null));
        once(() -> swapElement(new String[] {"a"}, 0, "b"));
        once(() -> swapElement(new String[] {"a"}, 1, "b"));
        once(() -> swapElement(new String[] {"a"}, 0, 1));
        once(() -> swapElement(new int[1][1], 0, 1));
        for (int[] range : new int[][] {{1, 2}, {3, 0}, {-1, 1}, {2, 2}, {0, -1}, {Integer.MAX_VALUE, 2}}) {
            once(() -> region(new int[] {1, 2, 3}, range[0], range[1]));
            once(() -> strings("abc", range[0], range[1]));
        }
        for (String text : List.of("", "plain", "caf\u00e9\0", "\u20ac\ud83c\udf0b\udc00")) {
            hot(() -> java.util.Arrays.stream(strings(text, 0, text.length())).map(it -> it.equals(text) ? "same" : it)
                .toArray());
        }
        once(() -> fromBytes(new byte[] {'a', (byte) 0xc0, (byte) 0x80, (byte) 0xc3, (byte) 0xa9, 0})
            .chars().toArray());
        hot(() -> sumCritically(new long[] {1, 2, 1L << 40}));
        ByteBuffer buffer = buffer(8);
        once(() -> all(buffer, buffer.get(1), describeBuffer(buffer), describeBuffer(buffer.asIntBuffer())));
        once(() -> all(describeBuffer(ByteBuffer.allocate(1)), describeBuffer("none"), describeBuffer(null)));
    }

    static void exceptions() {
        hotRun(() -> raise(IllegalStateException.class, "caf\u00e9"));
        onceRun(() -> raise(java.io.IOException.class, null));
        onceRun(() -> raise(ThreadDeath.class, "it has no such constructor"));
        onceRun(() -> rethrow(new Error("same")));
        hot(() -> all(caught(() -> {}, false), caught(() -> List.of().add(1), false)));
        once(() -> caught(() -> {
            throw new IllegalStateException("described") {
                private static final long serialVersionUID = 1;

                @Override
                public void printStackTrace() {
                    System.err.println(getMessage());
                }
            };
        }, true));
    }

    static void references() {
        once(() -> references("object", System::gc));
        Object[] ring = {null};
        ring[0] = new Object[] {ring};
        once(() -> walk(ring, 2_000_000));
        Object lock = new Object();
        once(() -> locked(lock, () -> System.out.println(Thread.holdsLock(lock)), true));
        once(() -> locked(lock, () -> {}, false));
        once(() -> locked(null, () -> {}, true));
        once(() -> {
            deleteArguments(lock);
            return Thread.holdsLock(Functions.class);
        });
        once(() -> all(onAttachedThread("visitor", false), onAttachedThread("spirit", true)));
    }

    static void binding() {
        once(() -> all(overloaded(new int[0]), overloaded(""), odd_$\u00e9()));
        onceRun(() -> missing(null, null));
        for (int which : new int[] {1, 2, 0, 1}) {
            once(() -> register("registered", "()I", which));
            hot(Functions::registered);
        }
        once(() -> register("registered", "()J", 1));
        once(() -> register("binding", "()V", 1));
    }
}
