import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BOOLEAN;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_CHAR;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;
import static support.Check.all;
import static support.Check.hot;
import static support.Check.once;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/** Downcalls, upcalls and arenas, in what the API of JDK 25 shares with its preview in 21. */
@SuppressWarnings("restricted")
public class Foreign {
    static final Linker LINKER = Linker.nativeLinker();
    static final Arena ARENA = Arena.global();
    static final ValueLayout[] SCALARS = {
        JAVA_BOOLEAN, JAVA_BYTE, JAVA_CHAR, JAVA_SHORT, JAVA_INT, JAVA_LONG, JAVA_FLOAT, JAVA_DOUBLE};
    static final boolean IS_PREVIEW = Runtime.version().feature() == 21;
    static volatile String seen;

    static MethodHandle function(String name, FunctionDescriptor type, Linker.Option... options) {
        return LINKER.downcallHandle(LINKER.defaultLookup().find(name).orElseThrow(), type, options);
    }

    static MemorySegment upcall(String name, FunctionDescriptor type) throws ReflectiveOperationException {
        return LINKER.upcallStub(MethodHandles.lookup().findStatic(Foreign.class, name, type.toMethodType()), type, ARENA);
    }

    static MemorySegment text(String text) {
        return ARENA.allocate(text.length() + 1).copyFrom(MemorySegment.ofArray(text.getBytes(StandardCharsets.US_ASCII)));
    }

    static Linker.Option critical() throws ReflectiveOperationException {
        return (Linker.Option) (IS_PREVIEW
            ? Linker.Option.class.getMethod("isTrivial").invoke(null)
            : Linker.Option.class.getMethod("critical", boolean.class).invoke(null, true));
    }

    static int compare(MemorySegment first, MemorySegment second) {
        return Integer.compare(first.get(JAVA_INT, 0), second.get(JAVA_INT, 0));
    }

    static long onNativeThread(long argument) {
        System.gc();
        seen = "daemon " + Thread.currentThread().isDaemon();
        return argument + 1;
    }

    static double parkInUpcall(double argument) {
        LockSupport.parkNanos(1_000_000);
        System.gc();
        seen = StackWalker.getInstance().walk(frames -> frames.filter(it -> it.getClassName().equals("Foreign")).count()) + " frames";
        return 2 * argument;
    }

    static Object echo(int which, Object[] arguments) {
        seen = Arrays.stream(arguments).map(Foreign::show).toList().toString();
        return arguments[which];
    }

    static String show(Object value) {
        return value instanceof MemorySegment struct ? Arrays.toString(struct.toArray(JAVA_BYTE)) : value.toString();
    }

    static MemoryLayout randomLayout(Random random) {
        if (random.nextInt(3) != 0) {
            return SCALARS[random.nextInt(SCALARS.length)];
        }
        ValueLayout[] choices = random.nextBoolean()
            ? new ValueLayout[] {JAVA_LONG, JAVA_DOUBLE}
            : new ValueLayout[] {JAVA_INT, JAVA_FLOAT};
        return MemoryLayout.structLayout(random.ints(1 + random.nextInt(4), 0, 2).mapToObj(it -> choices[it])
            .toArray(MemoryLayout[]::new));
    }

    static Object randomValue(Random random, MemoryLayout layout) {
        MemorySegment memory = ARENA.allocate(layout);
        for (int i = 0; i < layout.byteSize(); i++) {
            memory.set(JAVA_BYTE, i, (byte) (random.nextInt(256) & (layout == JAVA_BOOLEAN ? 1 : 0xbf)));
        }
        if (!(layout instanceof ValueLayout)) {
            return memory;
        }
        return IS_PREVIEW ? layout.varHandle().get(memory) : layout.varHandle().get(memory, 0L);
    }

    /** Calls Java through native code, with a random signature that returns one of its arguments. */
    static String roundTrip(Random random) throws Throwable {
        List<MemoryLayout> layouts = new ArrayList<>();
        for (int count = 1 + random.nextInt(20); count > 0; count--) {
            layouts.add(randomLayout(random));
        }
        int which = random.nextInt(layouts.size());
        FunctionDescriptor type = FunctionDescriptor.of(layouts.get(which), layouts.toArray(MemoryLayout[]::new));
        MethodHandle echo = MethodHandles.lookup().unreflect(Foreign.class.getDeclaredMethod("echo", int.class, Object[].class));
        echo = MethodHandles.insertArguments(echo, 0, which).asCollector(Object[].class, layouts.size());
        MethodHandle call = LINKER.downcallHandle(LINKER.upcallStub(echo.asType(type.toMethodType()), type, ARENA), type);
        if (!(layouts.get(which) instanceof ValueLayout)) {
            call = call.bindTo(ARENA);
        }
        List<Object> arguments = layouts.stream().map(layout -> randomValue(random, layout)).toList();
        String result = show(call.invokeWithArguments(arguments));
        return seen.equals(arguments.stream().map(Foreign::show).toList().toString()) + " " + result;
    }

    static String closeWhileReading() throws InterruptedException {
        Arena shared = Arena.ofShared();
        MemorySegment memory = shared.allocate(1 << 22);
        CountDownLatch warm = new CountDownLatch(5);
        Thread reader = new Thread(() -> seen = support.Check.thrown(() -> {
            for (long sum = 0; sum == 0; warm.countDown()) {
                for (int i = 0; i < 1 << 20; i++) {
                    sum += memory.getAtIndex(JAVA_INT, i);
                }
            }
        }));
        reader.start();
        warm.await();
        // HotSpot 21 may refuse while the reader is in an access.
        while (shared.scope().isAlive()) {
            support.Check.thrown(shared::close);
        }
        reader.join();
        return seen;
    }

    public static void main(String[] args) throws Throwable {
        MemorySegment text = text("volcano");
        MethodHandle strlen = function("strlen", FunctionDescriptor.of(JAVA_LONG, ADDRESS));
        hot(() -> (long) strlen.invokeExact(text));
        MethodHandle ldexp = function("ldexpf", FunctionDescriptor.of(JAVA_FLOAT, JAVA_FLOAT, JAVA_INT));
        hot(() -> (float) ldexp.invokeExact(1.5f, 4));
        MethodHandle ldiv = function("ldiv",
            FunctionDescriptor.of(MemoryLayout.structLayout(JAVA_LONG, JAVA_LONG), JAVA_LONG, JAVA_LONG));
        hot(() -> ((MemorySegment) ldiv.invoke(ARENA, -47L, 5L)).toArray(JAVA_LONG));

        MethodHandle snprintf = function("snprintf", FunctionDescriptor.of(JAVA_INT, ADDRESS, JAVA_LONG, ADDRESS,
            JAVA_INT, JAVA_DOUBLE, ADDRESS, JAVA_LONG, JAVA_INT, JAVA_DOUBLE, JAVA_INT), Linker.Option.firstVariadicArg(3));
        MemorySegment buffer = ARENA.allocate(100);
        MemorySegment format = text("%d %.2f %s %ld %d %.1f %d");
        hot(() -> all((int) snprintf.invokeExact(buffer, 100L, format, -1, 2.5, text, 1L << 40, 5, 6.5, 7),
            new String(buffer.toArray(JAVA_BYTE), StandardCharsets.US_ASCII).trim()));

        MethodHandle close = function("close", FunctionDescriptor.of(JAVA_INT, JAVA_INT),
            Linker.Option.captureCallState("errno"));
        MemorySegment state = ARENA.allocate(Linker.Option.captureStateLayout());
        hot(() -> all((int) close.invokeExact(state, -1), state.get(JAVA_INT, 0)));

        MethodHandle memcpy = function("memcpy", FunctionDescriptor.ofVoid(ADDRESS, ADDRESS, JAVA_LONG), critical());
        hot(() -> {
            MemorySegment copy = IS_PREVIEW ? ARENA.allocate(6) : MemorySegment.ofArray(new byte[6]);
            memcpy.invokeExact(copy.asSlice(2), text, 3L);
            return copy.toArray(JAVA_BYTE);
        });

        MethodHandle qsort = function("qsort", FunctionDescriptor.ofVoid(ADDRESS, JAVA_LONG, JAVA_LONG, ADDRESS));
        MemoryLayout element = ADDRESS.withTargetLayout(JAVA_INT);
        MemorySegment comparator = upcall("compare", FunctionDescriptor.of(JAVA_INT, element, element));
        hot(() -> {
            MemorySegment numbers = ARENA.allocate(20, 4).copyFrom(MemorySegment.ofArray(new int[] {5, -3, 9, 0, 2}));
            qsort.invokeExact(numbers, 5L, 4L, comparator);
            return numbers.toArray(JAVA_INT);
        });

        once(() -> {
            MemorySegment word = ARENA.allocate(JAVA_LONG);
            function("pthread_create", FunctionDescriptor.ofVoid(ADDRESS, JAVA_LONG, ADDRESS, JAVA_LONG))
                .invoke(word, 0L, upcall("onNativeThread", FunctionDescriptor.of(JAVA_LONG, JAVA_LONG)), 41L);
            function("pthread_join", FunctionDescriptor.ofVoid(JAVA_LONG, ADDRESS)).invoke(word.get(JAVA_LONG, 0), word);
            return all(seen, word.get(JAVA_LONG, 0));
        });

        // An upcall that collects and asks for its stack, from a virtual thread, which it pins.
        MemorySegment parking = upcall("parkInUpcall", FunctionDescriptor.of(JAVA_DOUBLE, JAVA_DOUBLE));
        MethodHandle park = LINKER.downcallHandle(parking, FunctionDescriptor.of(JAVA_DOUBLE, JAVA_DOUBLE));
        Thread.ofVirtual().start(() -> once(() -> all((double) park.invokeExact(2.5), seen))).join();

        // Stubs are freed with their arenas.
        once(() -> {
            FunctionDescriptor type = FunctionDescriptor.of(JAVA_LONG, JAVA_LONG);
            MethodHandle call = LINKER.downcallHandle(type);
            long sum = 0;
            for (long i = 0; i < 200; i++) {
                MethodHandle constant = MethodHandles.dropArguments(MethodHandles.constant(long.class, i), 0, long.class);
                try (Arena arena = Arena.ofConfined()) {
                    sum += (long) call.invokeExact(LINKER.upcallStub(constant, type, arena), 0L);
                }
            }
            return sum;
        });

        Random random = new Random(25);
        for (int i = 0; i < 40; i++) {
            once(() -> roundTrip(random));
        }
        once(Foreign::closeWhileReading);
    }
}
