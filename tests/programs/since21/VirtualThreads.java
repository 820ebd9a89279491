import static support.Check.all;
import static support.Check.hot;
import static support.Check.once;

import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import javax.management.ObjectName;
import support.Check;
import support.Loader;

/** Virtual threads: parking, monitors, interrupts, stack traces and sockets. The scheduler has two carriers. */
public class VirtualThreads {
    static final boolean UNMOUNTS_IN_MONITORS = Runtime.version().feature() >= 24;
    static int counter;

    /** Runs in a loader that nothing but its parked frame keeps alive. */
    public static class Unloadable {
        public static int park(Semaphore semaphore) {
            semaphore.acquireUninterruptibly();
            return Unloadable.class.getName().length();
        }
    }

    static Thread start(Check.Action action) {
        return Thread.startVirtualThread(() -> {
            try {
                action.run();
            } catch (Throwable e) {
                System.out.println("in a thread: " + e + " " + own(e.getStackTrace()));
            }
        });
    }

    static List<Thread> startAll(int count, Check.Action action) {
        return Stream.generate(() -> start(action)).limit(count).toList();
    }

    static void join(List<Thread> threads) throws InterruptedException {
        for (Thread thread : threads) {
            thread.join();
        }
    }

    static Thread reach(Thread thread, Thread.State state) {
        while (thread.getState() != state) {
            Thread.yield();
        }
        return thread;
    }

    /** The frames of this program. */
    static List<StackTraceElement> own(StackTraceElement[] trace) {
        return Stream.of(trace).filter(frame -> frame.getModuleName() == null).toList();
    }

    static void parking() throws Exception {
        CountDownLatch go = new CountDownLatch(1);
        LongAdder sum = new LongAdder();
        ThreadLocal<Thread> local = new ThreadLocal<>();
        List<Thread> many = startAll(5000, () -> {
            int[] kept = {3};
            local.set(Thread.currentThread());
            go.await();
            Thread.yield();
            Thread.sleep(1);
            sum.add(local.get() == Thread.currentThread() ? kept[0] : 0);
        });
        System.gc();
        go.countDown();
        join(many);
        once(sum::sum);

        SynchronousQueue<Integer> queue = new SynchronousQueue<>();
        join(List.of(start(() -> {
            for (int i = 0; i < 10_000; i++) {
                queue.put(queue.take() + 1);
            }
        }), start(() -> {
            int value = 0;
            for (int i = 0; i < 10_000; i++) {
                queue.put(value);
                value = queue.take();
            }
            System.out.println(value);
        })));

        Semaphore semaphore = new Semaphore(0);
        String name = Unloadable.class.getName();
        Thread parked = reach(start(() -> System.out.println(
            Loader.copying("own", name).loadClass(name).getMethod("park", Semaphore.class).invoke(null, semaphore))),
            Thread.State.WAITING);
        System.gc();
        once(() -> own(parked.getStackTrace()));
        semaphore.release();
        parked.join();

        Thread sleeper = reach(start(() -> Thread.sleep(600_000)), Thread.State.TIMED_WAITING);
        sleeper.interrupt();
        sleeper.join();
    }

    static synchronized void increment(boolean yields) {
        int before = counter;
        if (yields) {
            Thread.yield();
        }
        counter = before + 1;
    }

    static void monitors() throws Exception {
        List<Thread> contending = startAll(20, () -> IntStream.range(0, 500).forEach(i -> increment(i % 10 == 0)));
        IntStream.range(0, 500).forEach(i -> increment(true));
        join(contending);
        once(() -> counter);

        // Where waiting keeps its carrier, there can be only as many waiters as carriers.
        int count = UNMOUNTS_IN_MONITORS ? 1000 : 2;
        Object lock = new Object();
        int[] turn = {0};
        List<Thread> waiters = startAll(count, () -> {
            synchronized (lock) {
                synchronized (lock) {
                    while (turn[0] == 0) {
                        lock.wait();
                    }
                }
                turn[0] += Thread.holdsLock(lock) ? 1 : 0;
            }
        });
        waiters.forEach(thread -> reach(thread, Thread.State.WAITING));
        once(() -> all(waiters.get(0).getStackTrace()[0].getMethodName(), own(waiters.get(0).getStackTrace())));
        synchronized (lock) {
            turn[0] = 1;
            lock.notifyAll();
            waiters.forEach(thread -> reach(thread, Thread.State.BLOCKED));
            System.gc();
        }
        join(waiters);
        once(() -> turn[0] - count);

        Thread waiter = reach(start(() -> {
            synchronized (lock) {
                lock.wait(1);
                lock.wait();
            }
        }), Thread.State.WAITING);
        synchronized (lock) {
            waiter.interrupt();
            reach(waiter, Thread.State.BLOCKED);
        }
        waiter.join();
        start(lock::wait).join();

        AtomicInteger players = new AtomicInteger();
        turn[0] = 0;
        join(startAll(2, () -> {
            int me = players.getAndIncrement();
            for (int round = 0; round < 2000; round++) {
                synchronized (turn) {
                    while (turn[0] % 2 != me) {
                        turn.wait(round % 3);
                    }
                    turn[0]++;
                    turn.notify();
                }
            }
        }));
        once(() -> turn);
    }

    static int overflow(int depth) {
        if (depth == 1000) {
            Thread.yield();
        }
        return overflow(depth + 1) + 1;
    }

    static void dump() throws Exception {
        Semaphore semaphore = new Semaphore(0);
        Thread parked = reach(start(() -> {
            synchronized (Semaphore.class) {
                semaphore.acquire();
            }
        }), Thread.State.WAITING);
        Path file = Files.createTempDirectory("threads").resolve("dump");
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class)
            .dumpThreads(file.toString(), HotSpotDiagnosticMXBean.ThreadDumpFormat.TEXT_PLAIN);
        once(() -> Files.readAllLines(file).stream().filter(line -> line.matches(".*(lambda.dump|locked <java.lang.Class).*")).toList());
        Files.delete(file);
        Files.delete(file.getParent());
        semaphore.release();
        parked.join();
    }

    public static void main(String[] args) throws Exception {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "2");
        start(() -> {
            once(() -> all(Thread.currentThread().isVirtual(), Thread.currentThread().getClass()));
            hot(() -> List.of(new Throwable().getStackTrace()));
            hot(() -> StackWalker.getInstance().walk(frames -> frames.map(Object::toString).toList()));
            once(() -> overflow(0));
        }).join();
        parking();
        monitors();
        dump();

        AtomicInteger stage = new AtomicInteger();
        Thread spinner = start(() -> {
            stage.set(1);
            while (stage.get() == 1) {
                Thread.onSpinWait();
            }
        });
        while (stage.get() == 0) {
            Thread.yield();
        }
        once(() -> own(spinner.getStackTrace()).stream().map(StackTraceElement::getMethodName).toList());
        once(() -> Thread.getAllStackTraces().entrySet().stream()
            .filter(entry -> entry.getKey().getName().contains("worker"))
            .flatMap(entry -> own(entry.getValue()).stream()).toList());
        once(() -> Stream.of(ManagementFactory.getThreadMXBean().dumpAllThreads(false, false, 1))
            .filter(info -> info.getLockOwnerId() == spinner.threadId())
            .map(info -> info.getThreadState() + " in " + info.getStackTrace()[0]).toList());
        once(() -> ManagementFactory.getPlatformMBeanServer()
            .invoke(new ObjectName("com.sun.management:type=DiagnosticCommand"), "threadPrint",
                new Object[] {new String[0]}, new String[] {String[].class.getName()}).toString()
            .contains("   Carrying virtual thread #" + spinner.threadId() + "\n\tat jdk.internal.vm.Continuation.run("));
        stage.set(2);

        InetAddress loopback = InetAddress.getLoopbackAddress();
        try (ServerSocket server = new ServerSocket(0, 1, loopback)) {
            Thread reader = start(() -> once(() -> server.accept().getInputStream().read()));
            try (Socket client = new Socket(loopback, server.getLocalPort())) {
                client.getOutputStream().write(42);
            }
            reader.join();
        }
    }
}
