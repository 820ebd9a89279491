import static support.Check.all;
import static support.Check.hotRun;
import static support.Check.once;
import static support.Check.onceRun;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import support.Check;

/** Threads, monitors, interrupts and parking. */
public class Threads {
    static volatile boolean ready;
    static int plain;

    static Thread start(Check.Action action) {
        Thread thread = new Thread(() -> {
            try {
                action.run();
            } catch (Throwable e) {
                System.out.println("in a thread: " + e);
            }
        });
        thread.start();
        return thread;
    }

    static Thread reach(Thread thread, Thread.State state) {
        while (thread.getState() != state) {
            Thread.yield();
        }
        return thread;
    }

    static void parallel(int count, Check.Action action) throws InterruptedException {
        for (Thread thread : Stream.generate(() -> start(action)).limit(count).toList()) {
            thread.join();
        }
    }

    static synchronized void increment() {
        plain++;
    }

    static boolean nest(Object[] locks, int depth) throws InterruptedException {
        synchronized (locks[depth % locks.length]) {
            if (depth > 0) {
                return nest(locks, depth - 1) && Thread.holdsLock(locks[depth % locks.length]);
            }
            locks[0].hashCode();
            locks[0].wait(0, 1);
            return true;
        }
    }

    static void monitors() throws InterruptedException {
        Object lock = new Object();
        hotRun(lock::notify);
        hotRun(lock::notifyAll);
        hotRun(lock::wait);
        onceRun(() -> lock.wait(-1));
        onceRun(() -> Thread.holdsLock(null));
        for (int count : new int[] {1, 2, 30}) {
            Object[] locks = Stream.generate(Object::new).limit(count).toArray();
            once(() -> all(nest(locks, 100), Arrays.stream(locks).anyMatch(Thread::holdsLock)));
        }
        Thread waiter;
        synchronized (lock) {
            waiter = reach(start(() -> {
                synchronized (lock) {
                    lock.wait();
                    lock.wait(600_000);
                }
            }), Thread.State.BLOCKED);
        }
        reach(waiter, Thread.State.WAITING);
        synchronized (lock) {
            lock.notify();
            reach(waiter, Thread.State.BLOCKED);
        }
        reach(waiter, Thread.State.TIMED_WAITING).interrupt();
        waiter.join();
        once(() -> all(waiter.getState(), waiter.isAlive(), waiter.isInterrupted(), waiter.getThreadGroup()));
        onceRun(waiter::start);

        parallel(4, () -> IntStream.range(0, 20_000).forEach(i -> increment()));
        once(() -> plain);
        int[] turn = {0};
        AtomicInteger players = new AtomicInteger();
        parallel(3, () -> {
            int me = players.getAndIncrement();
            for (int round = 0; round < 200; round++) {
                synchronized (turn) {
                    while (turn[0] % 3 != me) {
                        turn.wait();
                    }
                    turn[0]++;
                    turn.notifyAll();
                }
            }
        });
        once(() -> turn);
    }

    /** A free monitor goes to a thread that can take it, whichever end of the queue is served first. */
    static void suspension() throws Exception {
        Object lock = new Object();
        List<Thread> queue = new ArrayList<>();
        synchronized (lock) {
            for (int i = 0; i < 3; i++) {
                int place = i;
                queue.add(reach(start(() -> {
                    synchronized (lock) {
                        System.out.println(place == 1 ? "never suspended" : "resumed");
                    }
                }), Thread.State.BLOCKED));
            }
            Thread.class.getMethod("suspend").invoke(queue.get(0));
            Thread.class.getMethod("suspend").invoke(queue.get(2));
        }
        queue.remove(1).join();
        for (Thread thread : queue) {
            Thread.class.getMethod("resume").invoke(thread);
            thread.join();
        }
    }

    static void interrupts() throws InterruptedException {
        Thread self = Thread.currentThread();
        self.interrupt();
        onceRun(() -> Thread.sleep(0));
        onceRun(() -> Thread.sleep(-1));
        self.interrupt();
        LockSupport.park();
        once(() -> all(self.isInterrupted(), Thread.interrupted(), Thread.interrupted()));
        LockSupport.unpark(self);
        LockSupport.park();
        once(() -> {
            long start = System.nanoTime();
            Thread.sleep(20);
            LockSupport.parkUntil(1);
            LockSupport.parkNanos(-1);
            return System.nanoTime() - start >= 20_000_000;
        });
        Thread sleeper = reach(start(() -> Thread.sleep(Long.MAX_VALUE)), Thread.State.TIMED_WAITING);
        sleeper.interrupt();
        sleeper.join();
        Thread parker = reach(start(() -> {
            while (!Thread.interrupted()) {
                LockSupport.park("blocker");
            }
        }), Thread.State.WAITING);
        parker.interrupt();
        parker.join();
    }

    static void libraries() throws Exception {
        ConcurrentHashMap<Integer, LongAdder> counts = new ConcurrentHashMap<>();
        ReentrantLock lock = new ReentrantLock();
        List<String> list = new ArrayList<>();
        parallel(4, () -> {
            for (int i = 0; i < 5000; i++) {
                counts.computeIfAbsent(i % 97, key -> new LongAdder()).add(i);
                lock.lock();
                list.add(Integer.toString(i));
                lock.unlock();
            }
        });
        once(() -> all(counts.values().stream().mapToLong(LongAdder::sum).sum(), list.size()));
        once(() -> list.parallelStream().mapToInt(Integer::parseInt).sum());
        ExecutorService pool = Executors.newFixedThreadPool(3);
        once(() -> CompletableFuture.supplyAsync(() -> 6, pool).thenApplyAsync(x -> x / (x - 6), pool).get());
        pool.shutdown();
        once(() -> pool.awaitTermination(10, TimeUnit.MINUTES));
        AtomicInteger started = new AtomicInteger();
        parallel(100, started::incrementAndGet);
        once(started::get);
    }

    /** How often a thread was still counted once it had been joined. */
    static int countedAfterJoin() throws InterruptedException {
        var bean = java.lang.management.ManagementFactory.getThreadMXBean();
        int late = 0;
        for (int i = 0; i < 200; i++) {
            Thread thread = new Thread();
            thread.start();
            thread.join();
            late += bean.getThreadCount() - bean.getDaemonThreadCount() - 1;
        }
        return late;
    }

    public static void main(String[] args) throws Exception {
        once(Threads::countedAfterJoin);
        Thread self = Thread.currentThread();
        once(() -> all(self, self.isDaemon(), self.getState(), self.getThreadGroup().getParent(),
            Thread.activeCount()));
        monitors();
        interrupts();
        if (Runtime.version().feature() == 17) {
            suspension();
        }
        // A spinning thread must let the collector in, and see what was written before the flag.
        Thread spinner = start(() -> {
            while (!ready) {
                Thread.onSpinWait();
            }
            System.out.println(plain);
        });
        System.gc();
        plain = 42;
        ready = true;
        spinner.join();
        libraries();
        Thread failing = new Thread(null, () -> Objects.checkIndex(1, 0), "failing", 1 << 18);
        failing.setUncaughtExceptionHandler((thread, e) -> System.out.println(thread.getName() + " " + e));
        failing.start();
        failing.join();
    }
}
