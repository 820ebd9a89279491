import static java.lang.foreign.ValueLayout.*;

import java.lang.foreign.*;
import java.lang.invoke.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.*;

/** Virtual threads, scoped values and the foreign function and memory API. {@link Rounds} gives the arguments. */
@SuppressWarnings("restricted")
public final class Modern {
    private Modern() {}

    interface Work {
        long run() throws Throwable;
    }

    public static void main(String[] arguments) throws Throwable {
        Rounds.time(arguments, Modern::run);
    }

    static long run(String name, int count) throws Throwable {
        return switch (name) {
            case "parked" -> parked(count);
            case "ping-pong" -> pingPong(count, 0);
            case "ping-pong-deep" -> pingPong(count, 200);
            case "ping-pong-queue" -> pingPongThroughQueues(count);
            case "ping-pong-monitor" -> pingPongThroughMonitor(count);
            case "yield" -> inVirtualThreads(() -> yieldOften(count));
            case "start" -> startMany(count);
            case "scoped-get" -> ScopedValue.where(DEPTH, 3).call(() -> readScoped(count));
            case "scoped-bind" -> bindScoped(count);
            case "downcall" -> Foreign.downcall(count);
            case "downcall-critical" -> Foreign.criticalDowncall(count);
            case "downcall-struct" -> Foreign.structDowncall(count);
            case "upcall" -> Foreign.upcall(count);
            case "segment-native" -> inArena(Arena.ofConfined(), count);
            case "segment-shared" -> inArena(Arena.ofShared(), count);
            case "segment-heap" -> fillAndSum(MemorySegment.ofArray(new int[ELEMENTS]), count);
            case "segment-struct" -> structs(count);
            case "arena" -> arenas(count);
            default -> throw new IllegalArgumentException(name);
        };
    }

    static long inVirtualThreads(Work... works) throws InterruptedException {
        var sum = new AtomicLong();
        var threads = new ArrayList<Thread>();
        for (Work work : works) {
            threads.add(Thread.ofVirtual().start(() -> {
                try {
                    sum.addAndGet(work.run());
                } catch (Throwable e) {
                    throw new AssertionError(e);
                }
            }));
        }
        for (Thread thread : threads) {
            thread.join();
        }
        return sum.get();
    }

    static long parked(int count) throws InterruptedException {
        var arrived = new CountDownLatch(count);
        var isReleased = new AtomicBoolean();
        var finished = new LongAdder();
        var threads = new Thread[count];
        Arrays.setAll(threads, _ -> Thread.ofVirtual().start(() -> {
            arrived.countDown();
            while (!isReleased.get()) {
                LockSupport.park();
            }
            finished.increment();
        }));
        arrived.await();
        isReleased.set(true);
        Arrays.stream(threads).forEach(LockSupport::unpark);
        for (Thread thread : threads) {
            thread.join();
        }
        return finished.sum();
    }

    static final class Table {
        final AtomicReferenceArray<Thread> players = new AtomicReferenceArray<>(2);
        volatile int turn;

        long play(int side, int count, int depth) {
            if (depth > 0) {
                return play(side, count, depth - 1) + 1;
            }
            players.set(side, Thread.currentThread());
            for (int stroke = 0; stroke < count; stroke++) {
                while (turn != side) {
                    LockSupport.park();
                }
                turn = 1 - side;
                LockSupport.unpark(players.get(1 - side));
            }
            return count;
        }

        synchronized long playInMonitor(int side, int count) throws InterruptedException {
            for (int stroke = 0; stroke < count; stroke++) {
                while (turn != side) {
                    wait();
                }
                turn = 1 - side;
                notify();
            }
            return count;
        }
    }

    static long pingPong(int count, int depth) throws InterruptedException {
        var table = new Table();
        return inVirtualThreads(() -> table.play(0, count, depth), () -> table.play(1, count, depth));
    }

    static long pingPongThroughMonitor(int count) throws InterruptedException {
        var table = new Table();
        return inVirtualThreads(() -> table.playInMonitor(0, count), () -> table.playInMonitor(1, count));
    }

    static long pingPongThroughQueues(int count) throws InterruptedException {
        BlockingQueue<Integer> there = new ArrayBlockingQueue<>(1);
        BlockingQueue<Integer> back = new ArrayBlockingQueue<>(1);
        Work server = () -> {
            long sum = 0;
            for (int i = 0; i < count; i++) {
                there.put(i);
                sum += back.take();
            }
            return sum;
        };
        return inVirtualThreads(server, () -> {
            for (int i = 0; i < count; i++) {
                back.put(there.take() + 1);
            }
            return 0;
        });
    }

    static long yieldOften(int count) {
        for (int i = 0; i < count; i++) {
            Thread.yield();
        }
        return count;
    }

    static long startMany(int count) {
        var sum = new LongAdder();
        try (var executor = Executors.newVirtualThreadPerTaskExecutor()) {
            for (int i = 0; i < count; i++) {
                int number = i;
                executor.execute(() -> sum.add(number));
            }
        }
        return sum.sum();
    }

    static final ScopedValue<Integer> DEPTH = ScopedValue.newInstance();

    static long readScoped(int count) {
        long sum = 0;
        for (int i = 0; i < count; i++) {
            sum = 31 * sum + DEPTH.get();
        }
        return sum;
    }

    static long bindScoped(int count) {
        long sum = 0;
        for (int i = 0; i < count; i++) {
            sum += ScopedValue.where(DEPTH, i & 63).call(DEPTH::get);
        }
        return sum;
    }

    static final class Foreign {
        private Foreign() {}

        static final Linker LINKER = Linker.nativeLinker();
        static final MethodHandle ABS = function("abs", FunctionDescriptor.of(JAVA_INT, JAVA_INT));
        static final MethodHandle CRITICAL_ABS =
            function("abs", FunctionDescriptor.of(JAVA_INT, JAVA_INT), Linker.Option.critical(false));
        static final MethodHandle DIVIDE =
            function("ldiv", FunctionDescriptor.of(MemoryLayout.structLayout(JAVA_LONG, JAVA_LONG), JAVA_LONG, JAVA_LONG));
        static final MethodHandle FIND =
            function("lfind", FunctionDescriptor.of(JAVA_LONG, JAVA_LONG, JAVA_LONG, ADDRESS, JAVA_LONG, ADDRESS));

        static MethodHandle function(String name, FunctionDescriptor descriptor, Linker.Option... options) {
            return LINKER.downcallHandle(LINKER.defaultLookup().findOrThrow(name), descriptor, options);
        }

        static long downcall(int count) throws Throwable {
            long sum = 0;
            for (int i = 0; i < count; i++) {
                sum += (int) ABS.invokeExact(-i);
            }
            return sum;
        }

        static long criticalDowncall(int count) throws Throwable {
            long sum = 0;
            for (int i = 0; i < count; i++) {
                sum += (int) CRITICAL_ABS.invokeExact(-i);
            }
            return sum;
        }

        static long structDowncall(int count) throws Throwable {
            var allocator = SegmentAllocator.prefixAllocator(Arena.ofAuto().allocate(16, 8));
            long sum = 0;
            for (int i = 0; i < count; i++) {
                sum += ((MemorySegment) DIVIDE.invokeExact(allocator, (long) i, 7L)).get(JAVA_LONG, 8);
            }
            return sum;
        }

        static int compare(long key, long element) {
            return Long.compare(key, element);
        }

        static final MemorySegment COMPARE;

        static {
            var descriptor = FunctionDescriptor.of(JAVA_INT, JAVA_LONG, JAVA_LONG);
            try {
                var target = MethodHandles.lookup().findStatic(Foreign.class, "compare", descriptor.toMethodType());
                COMPARE = LINKER.upcallStub(target, descriptor, Arena.global());
            } catch (ReflectiveOperationException e) {
                throw new AssertionError(e);
            }
        }

        /** The C library's linear search makes one upcall for each element, and itself reads none. */
        static long upcall(int count) throws Throwable {
            return (long) FIND.invokeExact((long) count, 1L, Arena.ofAuto().allocateFrom(JAVA_LONG, count), 1L, COMPARE);
        }
    }

    static final int ELEMENTS = 4096;

    static long inArena(Arena arena, int count) {
        try (arena) {
            return fillAndSum(arena.allocate(JAVA_INT, ELEMENTS), count);
        }
    }

    static long fillAndSum(MemorySegment segment, int count) {
        long sum = 0;
        for (int pass = 0; pass < count / ELEMENTS; pass++) {
            sum += fillAndSumOnce(segment, pass);
        }
        return sum;
    }

    static int fillAndSumOnce(MemorySegment segment, int seed) {
        for (int i = 0; i < ELEMENTS; i++) {
            segment.setAtIndex(JAVA_INT, i, i ^ seed);
        }
        int sum = 0;
        for (long offset = 0; offset < segment.byteSize(); offset += 4) {
            sum += segment.get(JAVA_INT, offset);
        }
        return sum;
    }

    static final StructLayout PARTICLE = MemoryLayout.structLayout(JAVA_LONG.withName("place"), JAVA_LONG.withName("speed"));
    static final VarHandle PLACE = PARTICLE.arrayElementVarHandle(PathElement.groupElement("place"));
    static final VarHandle SPEED = PARTICLE.arrayElementVarHandle(PathElement.groupElement("speed"));

    static long structs(int count) {
        try (var arena = Arena.ofConfined()) {
            var particles = arena.allocate(PARTICLE, ELEMENTS);
            for (long i = 0; i < ELEMENTS; i++) {
                SPEED.set(particles, 0L, i, i);
            }
            for (int pass = 0; pass < count / ELEMENTS; pass++) {
                move(particles);
            }
            return (long) PLACE.get(particles, 0L, 7L);
        }
    }

    static void move(MemorySegment particles) {
        for (long i = 0; i < ELEMENTS; i++) {
            PLACE.set(particles, 0L, i, (long) PLACE.get(particles, 0L, i) + (long) SPEED.get(particles, 0L, i));
        }
    }

    static long arenas(int count) {
        long sum = 0;
        for (int i = 0; i < count; i++) {
            try (var arena = Arena.ofConfined()) {
                sum += arena.allocateFrom("a short text").getString(i & 7).length();
            }
        }
        return sum;
    }
}
