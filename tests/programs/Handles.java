import static java.lang.invoke.MethodType.methodType;
import static support.Check.all;
import static support.Check.classBytes;
import static support.Check.hot;
import static support.Check.hotRun;
import static support.Check.once;
import static support.Check.onceRun;
import static support.Check.thrown;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandleProxies;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.invoke.MutableCallSite;
import java.lang.invoke.VarHandle;
import java.lang.reflect.Constructor;
import java.nio.ByteOrder;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.function.LongUnaryOperator;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** Method handles, var handles, call sites and hidden classes. */
public class Handles {
    static final MethodHandles.Lookup LOOKUP = MethodHandles.lookup();
    static final MutableCallSite SITE = new MutableCallSite(MethodHandles.constant(int.class, 1));
    static final MethodHandle SITE_INVOKER = SITE.dynamicInvoker();
    static final MethodHandle ADD = find("add", methodType(long.class, int.class, long.class));
    static final MethodHandle FAIL = find("fail", methodType(long.class, int.class, long.class));
    static final MethodHandle MANY = find("many", methodType(String.class, int.class, double.class, Object.class,
        long.class, float.class, byte.class, char.class, Object.class, short.class, boolean.class, Object.class));
    static final VarHandle COUNT = variable("count", int.class);
    static final VarHandle TEXT = variable("text", String.class);
    static final VarHandle SMALL = variable("small", byte.class);
    static final VarHandle REAL = variable("real", double.class);
    static final VarHandle LONGS = MethodHandles.arrayElementVarHandle(long[].class);
    static final VarHandle OBJECTS = MethodHandles.arrayElementVarHandle(Object[].class);
    static final VarHandle VIEW = MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.BIG_ENDIAN);

    static long total;
    final int fixed = Integer.parseInt("3");
    int count;
    byte small;
    double real;
    String text;

    static MethodHandle find(String name, MethodType type) {
        try {
            return LOOKUP.findStatic(Handles.class, name, type);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static VarHandle variable(String name, Class<?> type) {
        try {
            return LOOKUP.findVarHandle(Handles.class, name, type);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static long add(int a, long b) {
        return a + b;
    }

    static long fail(int a, long b) {
        throw new IllegalStateException("failed " + a + b);
    }

    static String many(int a, double b, Object c, long d, float e, byte f, char g, Object h, short i, boolean j,
        Object k) {
        return Arrays.toString(all(a, b, c, d, e, f, g, h, i, j, k));
    }

    private static String secret() {
        return "secret";
    }

    @Override
    public String toString() {
        return "a Handles";
    }

    static class Template implements Supplier<Object> {
        static Object self = new Template();

        @Override
        public Object get() {
            return all(secret(), self.getClass() == getClass(), new Throwable().getStackTrace()[0].getClassName());
        }
    }

    static void lookups() throws ReflectiveOperationException {
        MethodHandle virtual = LOOKUP.findVirtual(Object.class, "toString", methodType(String.class));
        MethodHandle size = LOOKUP.findVirtual(Collection.class, "size", methodType(int.class));
        MethodHandle create = LOOKUP.findConstructor(StringBuilder.class, methodType(void.class, String.class));
        hot(() -> all(virtual.invoke(new Handles()), virtual.invoke(7), size.invoke(List.of(1)), create.invoke("new")));
        hot(() -> all(size.invoke(new ArrayDeque<>()), size.invoke(new HashSet<>(List.of(1, 2)))));
        hot(() -> all(thrown(() -> virtual.invoke((Object) null)), thrown(() -> size.invoke((Object) null))));
        hot(() -> size.invoke("no collection"));
        once(() -> LOOKUP.findSpecial(Object.class, "toString", methodType(String.class), Handles.class)
            .invoke(new Handles()).toString().startsWith("Handles@"));
        once(() -> LOOKUP.findVirtual(List.class, "toString", methodType(String.class)).invoke(List.of(1)));
        once(() -> LOOKUP.findVirtual(Comparable.class, "getClass", methodType(Class.class)).invoke(""));
        once(() -> LOOKUP.findVirtual(ArrayList.class, "stream", methodType(Stream.class)).type());
        once(() -> MethodHandles.publicLookup().findVirtual(int[].class, "clone", methodType(Object.class))
            .invoke(new int[] {4}));
        once(() -> LOOKUP.findStatic(List.class, "of", methodType(List.class, Object[].class)).invoke(1, "two"));
        once(() -> LOOKUP.findStatic(MethodHandles.class, "lookup", methodType(LOOKUP.getClass())).invoke() != null);
        once(() -> LOOKUP.findStatic(Class.class, "forName", methodType(Class.class, String.class)).invoke("Handles"));
        once(() -> LOOKUP.unreflect(Math.class.getMethod("max", double.class, double.class)).invoke(1, 2f));
        once(() -> all(LOOKUP.revealDirect(size), MethodHandles.reflectAs(Constructor.class, create)));
        onceRun(() -> LOOKUP.findStaticSetter(Handles.class, "total", long.class).invoke(5));
        once(() -> LOOKUP.findStaticGetter(Handles.class, "total", long.class).invoke());
        once(() -> LOOKUP.unreflectGetter(Handles.class.getDeclaredField("fixed")).invoke(new Handles()));
        once(() -> LOOKUP.findSetter(Handles.class, "fixed", int.class));
        once(() -> LOOKUP.findGetter(Handles.class, "absent", int.class));
        once(() -> LOOKUP.findGetter(Handles.class, "total", long.class));
        once(() -> LOOKUP.findStatic(Handles.class, "absent", methodType(void.class)));
        once(() -> LOOKUP.findVirtual(Handles.class, "add", ADD.type()));
        once(() -> LOOKUP.findVirtual(String.class, "isLatin1", methodType(boolean.class)));
        once(() -> LOOKUP.findConstructor(Number.class, methodType(void.class)).invoke());
        once(() -> MethodHandle.class.getMethod("invoke", Object[].class).invoke(ADD, (Object) all(1, 2)));
    }

    static void combinators() {
        hot(() -> all((long) ADD.invokeExact(1, 2L), ADD.invoke((byte) 1, (Object) 2), ADD.invokeWithArguments(3, 4)));
        hot(() -> (int) ADD.invokeExact(1, 2));
        hot(() -> (String) MANY.invokeExact(
            1, 2.0, (Object) "c", 4L, 5f, (byte) -6, 'g', (Object) 8, (short) -9, true, (Object) null));
        MethodHandle spread = MANY.asSpreader(Object[].class, 11);
        hot(() -> spread.invoke(all(1, 2.0, "c", 4L, 5f, (byte) -6, 'g', 8, (short) -9, true, "k")));
        MethodHandle bound = MethodHandles.insertArguments(ADD, 0, 10);
        MethodHandle filtered = MethodHandles.filterReturnValue(MethodHandles.foldArguments(
            MethodHandles.dropArguments(ADD, 0, long.class), ADD), bound);
        MethodHandle isTrue = MethodHandles.explicitCastArguments(
            MethodHandles.identity(int.class), methodType(boolean.class, int.class));
        MethodHandle guarded = MethodHandles.guardWithTest(isTrue, filtered, FAIL);
        MethodHandle caught = MethodHandles.catchException(guarded, IllegalStateException.class,
            MethodHandles.dropArguments(MethodHandles.constant(long.class, -1L), 0, Exception.class));
        hot(() -> all(caught.invoke(1, 2), caught.invoke(2, 2)));
        hot(() -> guarded.invoke(4, 2));
        MethodHandle loop = MethodHandles.countedLoop(MethodHandles.constant(int.class, 10), null,
            MethodHandles.permuteArguments(ADD, methodType(long.class, long.class, int.class), 1, 0));
        hot(() -> all(loop.invoke(), MethodHandles.exactInvoker(ADD.type()).invoke(ADD, 5, 6)));
        once(() -> MethodHandleProxies.asInterfaceInstance(LongUnaryOperator.class, bound).applyAsLong(1));
        for (int target = 2; target < 5; target++) {
            hot(() -> (int) SITE_INVOKER.invokeExact());
            SITE.setTarget(MethodHandles.constant(int.class, target));
        }
        once(() -> {
            long sum = 0;
            for (int i = 0; i < 60_000; i++) {
                sum += (int) SITE_INVOKER.invokeExact();
                if (i == 50_000) {
                    SITE.setTarget(MethodHandles.constant(int.class, 1000));
                }
            }
            return sum;
        });
    }

    static void variables() {
        hot(() -> {
            Handles h = new Handles();
            COUNT.setRelease(h, 5);
            return all(COUNT.compareAndSet(h, 4, 9), COUNT.compareAndSet(h, 5, 6), (int) COUNT.getAndAdd(h, 2),
                COUNT.getAndBitwiseXor(h, 3), COUNT.compareAndExchange(h, 0, 1), COUNT.getVolatile(h),
                TEXT.compareAndExchange(h, null, "a"), TEXT.getAndSet(h, "b"), TEXT.getAcquire(h),
                SMALL.getAndAdd(h, (byte) -3), SMALL.compareAndSet(h, (byte) -3, (byte) 9), h.small,
                REAL.getAndAdd(h, 1.5), REAL.compareAndSet(h, 1.5, -0.0), REAL.getOpaque(h));
        });
        hot(() -> {
            long[] longs = {1, 2};
            byte[] bytes = {1, 2, 3, 4, 5, 6, 7, 8};
            VIEW.set(bytes, 1, 0x0a0b0c0d);
            VarHandle.fullFence();
            return all(LONGS.getAndAdd(longs, 1, 1L << 40), longs, VIEW.get(bytes, 3), VIEW.getAndAdd(bytes, 4, 1),
                bytes);
        });
        hot(() -> LONGS.get(new long[1], 1));
        hot(() -> VIEW.getVolatile(new byte[8], 1));
        hot(() -> VIEW.get(new byte[8], 5));
        hotRun(() -> OBJECTS.setVolatile(new String[1], 0, 1));
        hot(() -> thrown(() -> COUNT.get((Handles) null)));
        hot(() -> TEXT.getAndAdd(new Handles(), "x"));
        once(() -> COUNT.toMethodHandle(VarHandle.AccessMode.GET_AND_SET).invoke(new Handles(), 1));
    }

    static void hiddenClasses() throws Throwable {
        byte[] bytes = classBytes("Handles$Template");
        MethodHandles.Lookup lookup = LOOKUP.defineHiddenClassWithClassData(
            classBytes("Handles$Template"), "data", true, MethodHandles.Lookup.ClassOption.NESTMATE);
        Class<?> hidden = lookup.lookupClass();
        Supplier<?> instance = (Supplier<?>) lookup.findConstructor(hidden, methodType(void.class)).invoke();
        hot(instance::get);
        once(() -> all(hidden, hidden.isHidden(), hidden.getNestHost(), hidden.getCanonicalName(), hidden.arrayType()));
        once(() -> all(hidden.descriptorString(), MethodHandles.classData(lookup, "_", String.class)));
        once(() -> Class.forName(hidden.getName()));
        Class<?> outsider = LOOKUP.defineHiddenClass(classBytes("Handles$Template"), false).lookupClass();
        once(() -> outsider.getNestHost() == outsider);
        once(() -> ((Supplier<?>) outsider.getDeclaredConstructor().newInstance()).get());
        once(() -> LOOKUP.defineClass(bytes).getNestHost());
        once(() -> LOOKUP.defineHiddenClass(Arrays.copyOf(bytes, 50), true));
    }

    public static void main(String[] args) throws Throwable {
        lookups();
        combinators();
        variables();
        hiddenClasses();
    }
}
