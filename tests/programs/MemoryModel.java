import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.function.Predicate;
import support.Check;
import support.Loader;

/**
 * Litmus tests: two threads race over a row of cells, and outcomes that the memory model forbids are counted. The
 * argument, if any, is the number of rows. It also adds a control without ordering, whose count shows that the threads
 * did race.
 */
public class MemoryModel {
    static final int ROW = 500;
    static final VarHandle X = field("x", int.class);
    static final VarHandle Y = field("y", int.class);
    static final VarHandle WIDE = field("plainWide", long.class);
    static final VarHandle INTS = MethodHandles.arrayElementVarHandle(int[].class);
    static final VarHandle BYTES = MethodHandles.arrayElementVarHandle(byte[].class);
    static int rows = 16;

    static final class Cell {
        int x;
        int y;
        volatile int v;
        volatile int w;
        volatile long wide;
        long plainWide;
        Frozen frozen;
        Object any;
        final int[] ints = new int[2];
        final byte[] bytes = new byte[2];
        final AtomicInteger arrivals = new AtomicInteger();
        /** What the threads saw. */
        long first;
        long second;
    }

    static final class Frozen {
        final int number;
        final int[] numbers;

        Frozen(int number) {
            this.number = number;
            numbers = new int[] {number, number};
        }
    }

    static VarHandle field(String name, Class<?> type) {
        try {
            return MethodHandles.lookup().findVarHandle(Cell.class, name, type);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static Thread start(Check.Action action) {
        Thread thread = new Thread(() -> {
            try {
                action.run();
            } catch (Throwable e) {
                throw new AssertionError(e);
            }
        });
        thread.start();
        return thread;
    }

    /** Spins first, so that both threads leave at nearly the same moment. */
    static void meet(AtomicInteger arrivals) {
        int goal = arrivals.incrementAndGet() + 1 & ~1;
        for (int spins = 0; arrivals.get() < goal; spins++) {
            if (spins > 2000) {
                LockSupport.parkNanos(1000);
            }
        }
    }

    static void race(String name, Consumer<Cell> one, Consumer<Cell> other, Predicate<Cell> isForbidden)
        throws InterruptedException {
        Cell[] cells = new Cell[ROW];
        AtomicInteger arrivals = new AtomicInteger();
        Consumer<Consumer<Cell>> sweep = actor -> {
            meet(arrivals);
            // The threads keep in step for as long as both have a processor.
            int patience = 200_000;
            for (Cell cell : cells) {
                cell.arrivals.incrementAndGet();
                while (cell.arrivals.get() < 2 && patience > 0) {
                    patience--;
                }
                actor.accept(cell);
            }
            meet(arrivals);
        };
        Thread thread = start(() -> {
            for (int row = 0; row < rows; row++) {
                sweep.accept(other);
            }
        });
        long forbidden = 0;
        for (int row = 0; row < rows; row++) {
            Arrays.setAll(cells, index -> new Cell());
            sweep.accept(one);
            forbidden += Arrays.stream(cells).filter(isForbidden).count();
        }
        thread.join();
        System.out.println(name + ": " + forbidden);
    }

    static boolean neitherSaw(Cell c) {
        return c.first == 0 && c.second == 0;
    }

    static boolean sawOnlyFirst(Cell c) {
        return c.first == 1 && c.second == 0;
    }

    /** Each thread writes one variable and then reads the other. */
    static void storeBuffering() throws InterruptedException {
        race("volatile fields", c -> { c.v = 1; c.first = c.w; }, c -> { c.w = 1; c.second = c.v; },
            MemoryModel::neitherSaw);
        race("volatile elements",
            c -> { INTS.setVolatile(c.ints, 0, 1); c.first = (int) INTS.getVolatile(c.ints, 1); },
            c -> { INTS.setVolatile(c.ints, 1, 1); c.second = (int) INTS.getVolatile(c.ints, 0); },
            MemoryModel::neitherSaw);
        race("full fences", c -> { c.x = 1; VarHandle.fullFence(); c.first = c.y; },
            c -> { c.y = 1; VarHandle.fullFence(); c.second = c.x; }, MemoryModel::neitherSaw);
        race("atomic updates", c -> { X.compareAndSet(c, 0, 1); c.first = (int) Y.getVolatile(c); },
            c -> { Y.getAndSet(c, 1); c.second = (int) X.getVolatile(c); }, MemoryModel::neitherSaw);
    }

    /** The reader looks at the data before the flag too, which tempts a compiler to reuse that value. */
    static void messagePassing() throws InterruptedException {
        race("volatile flag", c -> { c.x = 1; c.v = 1; }, c -> { c.y = c.x; c.first = c.v; c.second = c.x; },
            MemoryModel::sawOnlyFirst);
        race("release and acquire", c -> { c.x = 1; Y.setRelease(c, 1); },
            c -> { c.plainWide = c.x; c.first = (int) Y.getAcquire(c); c.second = c.x; }, MemoryModel::sawOnlyFirst);
        race("half fences", c -> { c.x = 1; VarHandle.releaseFence(); c.y = 1; },
            c -> { c.plainWide = c.x; c.first = c.y; VarHandle.acquireFence(); c.second = c.x; },
            MemoryModel::sawOnlyFirst);
        race("monitor", c -> { c.x = 1; synchronized (c) { c.y = 1; } },
            c -> { c.plainWide = c.x; synchronized (c) { c.first = c.y; } c.second = c.x; }, MemoryModel::sawOnlyFirst);
        race("opaque coherence", c -> X.setOpaque(c, 1),
            c -> { c.y = c.x; c.first = (int) X.getOpaque(c); c.second = (int) X.getOpaque(c); },
            MemoryModel::sawOnlyFirst);
    }

    static void publication() throws InterruptedException {
        race("final fields", c -> c.frozen = new Frozen(1),
            c -> { Frozen it = c.frozen; c.first = it == null ? 2 : it.number + it.numbers[1]; }, c -> c.first != 2);
        race("headers", c -> c.any = new long[3],
            c -> { Object it = c.any; c.first = it == null ? 3 : ((long[]) it).length + ((long[]) it)[2]; },
            c -> c.first != 3);
        race("strings", c -> c.any = "n" + c.x,
            c -> { Object it = c.any; c.first = it == null || it.equals("n0") ? 1 : 0; }, c -> c.first != 1);
    }

    static void atomicity() throws InterruptedException {
        race("whole longs", c -> { c.wide = -1; WIDE.setOpaque(c, -1L); },
            c -> { c.first = c.wide; c.second = (long) WIDE.getOpaque(c); },
            c -> c.first != 0 && c.first != -1 || c.second != 0 && c.second != -1);
        race("neighbouring bytes", c -> c.bytes[0] = 1, c -> BYTES.getAndAdd(c.bytes, 1, (byte) 1),
            c -> c.bytes[0] + c.bytes[1] != 2);
        race("one winner", c -> c.first = X.compareAndSet(c, 0, 1) ? 1 : 0,
            c -> c.second = (int) X.compareAndExchange(c, 0, 2) == 0 ? 1 : 0, c -> c.first + c.second != 1);
        race("hashing while locking", c -> { synchronized (c) { c.x++; } c.first = c.hashCode(); },
            c -> { c.second = c.hashCode(); synchronized (c) { c.x++; } }, c -> c.x != 2 || c.first != c.second);
    }

    /** A loop that waits must see the write, however it was compiled meanwhile. */
    static void progress() throws InterruptedException {
        Cell c = new Cell();
        Check.Action[] waits = {
            () -> { while (c.v == 0) { c.first++; } },
            () -> { while ((int) X.getOpaque(c) == 0) { c.first++; } },
            () -> { while ((int) X.getAcquire(c) == 0) { c.first++; } },
            () -> { while (c.x == 0) { VarHandle.acquireFence(); } },
            () -> { while (!Thread.currentThread().isInterrupted()) { c.first++; } },
        };
        for (Check.Action wait : waits) {
            c.x = 0;
            c.v = 0;
            Thread thread = start(wait);
            Thread.sleep(Math.min(rows, 500));
            c.x = 1;
            c.v = 1;
            thread.interrupt();
            thread.join();
        }
        System.out.println("every wait ended");
    }

    public static class Slow implements BooleanSupplier {
        static class Holder {
            static int runs;
            static int[] table;

            static {
                runs++;
                Thread.yield();
                table = new int[] {runs};
            }
        }

        @Override
        public boolean getAsBoolean() {
            return Holder.table[0] == 1 && Holder.runs == 1;
        }
    }

    static void racingInitialization() throws Exception {
        AtomicInteger right = new AtomicInteger();
        for (int row = 0; row < rows; row++) {
            String name = Slow.class.getName();
            BooleanSupplier slow = (BooleanSupplier) Loader.copying("race", name).create(name);
            AtomicInteger arrivals = new AtomicInteger();
            Runnable use = () -> {
                meet(arrivals);
                right.addAndGet(slow.getAsBoolean() ? 1 : 0);
            };
            Thread thread = start(use::run);
            use.run();
            thread.join();
        }
        System.out.println("half-initialised classes: " + (2 * rows - right.get()));
    }

    /** One of two waiters is interrupted while one is notified. Losing either event would hang (JLS 17.2.4). */
    static void notifyAgainstInterrupt() throws InterruptedException {
        for (int row = 0; row < rows; row++) {
            Cell c = new Cell();
            Check.Action waiter = () -> {
                synchronized (c) {
                    c.v++;
                    try {
                        c.wait();
                        c.w++;
                        while (!Thread.interrupted()) {
                            LockSupport.park();
                        }
                    } catch (InterruptedException e) {
                        c.x++;
                    }
                }
            };
            Thread one = start(waiter);
            Thread other = start(waiter);
            while (c.v < 2) {
                Thread.yield();
            }
            Thread interrupter = start(one::interrupt);
            synchronized (c) {
                c.notify();
            }
            while (c.w == 0) {
                Thread.yield();
            }
            other.interrupt();
            for (Thread thread : new Thread[] {one, other, interrupter}) {
                thread.join();
            }
        }
        System.out.println("no wake-up was lost");
    }

    public static void main(String[] args) throws Exception {
        if (args.length > 0) {
            rows = Integer.parseInt(args[0]);
            race("control, allowed", c -> { c.x = 1; c.first = c.y; }, c -> { c.y = 1; c.second = c.x; },
                MemoryModel::neitherSaw);
        }
        storeBuffering();
        messagePassing();
        publication();
        atomicity();
        progress();
        racingInitialization();
        notifyAgainstInterrupt();
    }
}
