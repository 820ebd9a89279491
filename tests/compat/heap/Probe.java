import com.sun.management.GarbageCollectionNotificationInfo;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryType;
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.zip.Deflater;
import javax.management.NotificationEmitter;
import javax.management.openmbean.CompositeData;

/** Runs each argument as a step, such as {@code keep:512} for keeping 512 KiB, and prints what the steps observe. */
public class Probe {
    static final List<Object> KEPT = new ArrayList<>();
    static volatile Object sink;
    static SoftReference<Object> soft;

    /** The class that throw-away loaders define. */
    public static class Guest {
        public Guest() {}

        @Override
        public int hashCode() {
            int sum = 0;
            for (int i = 0; i < 1000; i++) {
                sum += i;
            }
            return sum;
        }
    }

    static final class GuestLoader extends ClassLoader {
        Object define(byte[] bytes) throws ReflectiveOperationException {
            return defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    public static void main(String[] steps) throws Exception {
        for (String step : steps) {
            String[] parts = step.split(":");
            try {
                run(parts[0], parts.length > 1 ? Integer.parseInt(parts[1]) : 0);
            } catch (OutOfMemoryError error) {
                KEPT.clear();
                System.out.println(error);
            }
        }
    }

    static void run(String step, int count) throws Exception {
        switch (step) {
            case "keep" -> {
                for (int i = 0; i < count; i++) {
                    KEPT.add(new byte[1008]);
                }
            }
            case "array" -> KEPT.add(new byte[count << 10]);
            case "waste" -> waste(count);
            case "young" -> collectYoung(count);
            case "drop" -> KEPT.clear();
            case "gc" -> System.gc();
            case "count" -> System.out.println("kept " + KEPT.size());
            case "leak" -> leak();
            case "soft" -> soft = new SoftReference<>(new byte[count << 10]);
            case "isSoft" -> System.out.println("soft " + !soft.refersTo(null));
            case "intern" -> intern(count);
            case "internShort" -> {
                for (int i = 0; i < count; i++) {
                    sink = Integer.toString(i).intern();
                }
            }
            case "loaders" -> load(count, false);
            case "emptyLoaders" -> {
                for (int i = 0; i < count; i++) {
                    new ClassLoader(null) {}.loadClass("java.lang.String");
                }
            }
            case "keepLoaders" -> load(count, true);
            case "threads" -> threads(count);
            case "idlers" -> idlers(count);
            case "deflate" -> deflate(count);
            case "rss" -> System.out.println("rss " + residentKibibytes());
            case "awaitRss" -> {
                while (residentKibibytes() > count) {
                    Thread.sleep(500);
                }
            }
            case "pools" -> pools();
            case "notification" -> notification();
            default -> throw new IllegalArgumentException(step);
        }
    }

    static void waste(int kibibytes) {
        for (int i = 0; i < kibibytes; i++) {
            sink = new byte[1008];
        }
    }

    /** Allocates until there have been this many collections. */
    static void collectYoung(int count) {
        for (int i = 0; i < count; i++) {
            WeakReference<Object> canary = new WeakReference<>(new Object());
            while (!canary.refersTo(null)) {
                waste(1);
            }
        }
    }

    /** Keeps one object in a hundred, so that each collection frees a little less than the last. */
    static void leak() {
        Object[] chain = null;
        while (true) {
            waste(100);
            chain = new Object[] {chain, new byte[1008]};
        }
    }

    static void intern(int count) {
        for (int i = 0; i < count; i++) {
            sink = (i + "x".repeat(1000)).intern();
        }
    }

    static void load(int count, boolean keep) throws Exception {
        byte[] bytes;
        try (var stream = Probe.class.getResourceAsStream("Probe$Guest.class")) {
            bytes = stream.readAllBytes();
        }
        for (int i = 0; i < count; i++) {
            Object guest = new GuestLoader().define(bytes);
            sink = guest.hashCode();
            if (keep) {
                KEPT.add(guest);
            }
        }
    }

    /** Leaves threads that have each allocated a little. */
    static void idlers(int count) throws InterruptedException {
        CountDownLatch allocated = new CountDownLatch(count);
        for (int i = 0; i < count; i++) {
            Thread thread = new Thread(() -> {
                CountDownLatch never = new CountDownLatch(1);
                allocated.countDown();
                try {
                    never.await();
                } catch (InterruptedException error) {
                    throw new AssertionError(error);
                }
            });
            thread.setDaemon(true);
            thread.start();
        }
        allocated.await();
    }

    /** Collects while each of many threads holds an object in its frame. */
    static void threads(int count) throws InterruptedException {
        CountDownLatch collected = new CountDownLatch(1);
        int[] intact = new int[count];
        Thread[] threads = new Thread[count];
        for (int i = 0; i < count; i++) {
            int index = i;
            threads[i] = new Thread(() -> {
                int[] own = {index};
                try {
                    collected.await();
                } catch (InterruptedException error) {
                    throw new AssertionError(error);
                }
                waste(100);
                intact[index] = own[0] == index ? 1 : 0;
            });
            threads[i].start();
        }
        collectYoung(2);
        System.gc();
        collected.countDown();
        for (Thread thread : threads) {
            thread.join();
        }
        System.out.println("intact " + java.util.Arrays.stream(intact).sum());
    }

    /** Keeps critical regions open on several threads while they all allocate. */
    static void deflate(int rounds) {
        long sizes = java.util.stream.IntStream.range(0, rounds).parallel().map(round -> {
            Deflater deflater = new Deflater();
            deflater.setInput("merapi".repeat(20_000).getBytes());
            deflater.finish();
            int size = deflater.deflate(new byte[1 << 16]);
            deflater.end();
            return size;
        }).distinct().count();
        System.out.println("sizes " + sizes);
    }

    static long residentKibibytes() throws Exception {
        return Long.parseLong(Files.readString(Path.of("/proc/self/statm")).split(" ")[1]) * 4;
    }

    static void pools() {
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getType() == MemoryType.HEAP) {
                System.out.println(pool.getName() + " " + (pool.getUsage().getCommitted() >> 10));
            }
        }
        for (GarbageCollectorMXBean collector : ManagementFactory.getGarbageCollectorMXBeans()) {
            System.out.println(collector.getName() + " " + collector.getCollectionCount());
        }
    }

    static void notification() throws InterruptedException {
        BlockingQueue<Object> received = new LinkedBlockingQueue<>();
        for (GarbageCollectorMXBean collector : ManagementFactory.getGarbageCollectorMXBeans()) {
            ((NotificationEmitter) collector).addNotificationListener((n, back) -> received.add(n.getUserData()), null, null);
        }
        KEPT.clear();
        System.gc();
        var info = GarbageCollectionNotificationInfo.from((CompositeData) received.take());
        long before = info.getGcInfo().getMemoryUsageBeforeGc().get("PS Old Gen").getUsed();
        long after = info.getGcInfo().getMemoryUsageAfterGc().get("PS Old Gen").getUsed();
        System.out.println(info.getGcName() + ", " + info.getGcAction() + ", " + info.getGcCause());
        System.out.println("freed " + ((before - after) >> 20));
    }
}
