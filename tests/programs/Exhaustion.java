import static support.Check.all;
import static support.Check.once;
import static support.Check.onceRun;
import static support.Check.thrown;

import java.lang.ref.SoftReference;
import java.lang.reflect.InvocationTargetException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;

/** Running out of stack or heap, and going on afterwards. Needs a small heap. */
public class Exhaustion {
    static final Object LOCK = new Object();
    static int entered;
    static int left;

    static long plain(long a, double b, Object c) {
        return plain(a + 1, b * 2, c) + a;
    }

    static void locked() {
        synchronized (LOCK) {
            entered++;
            try {
                lockedMethod();
            } finally {
                left++;
            }
        }
    }

    static synchronized void lockedMethod() {
        locked();
    }

    public static void reflective() throws Throwable {
        try {
            Exhaustion.class.getMethod("reflective").invoke(null);
        } catch (InvocationTargetException e) {
            throw e.getCause();
        }
    }

    /** Catches at the very edge, where each handler has little room. */
    static int edge() {
        try {
            return edge();
        } catch (StackOverflowError e) {
            return new StringBuilder().append(12345).toString().length();
        }
    }

    static void overflow() {
        for (int i = 0; i < 3; i++) {
            once(() -> plain(0, 1, LOCK));
            onceRun(Exhaustion::locked);
            once(() -> all(entered - left, Thread.holdsLock(LOCK), Thread.holdsLock(Exhaustion.class)));
            once(Exhaustion::edge);
        }
        List<Object> cycle = new ArrayList<>();
        cycle.add(Optional.of(cycle));
        once(cycle::hashCode);
        try {
            plain(0, 1, null);
        } catch (StackOverflowError e) {
            once(() -> all(e.getStackTrace().length, e.getStackTrace()[5]));
        }
    }

    static synchronized int descend(int depth) {
        return depth == 0 ? 0 : descend(depth - 1) + 1;
    }

    static Object fill(int size) {
        Object[] chain = null;
        while (true) {
            chain = new Object[] {chain, new byte[size]};
        }
    }

    public static void main(String[] args) throws Exception {
        overflow();
        Thread small = new Thread(null, Exhaustion::overflow, "small", 300_000);
        small.start();
        small.join();
        Thread large = new Thread(null, () -> once(() -> descend(600_000)), "large", 200 << 20);
        large.start();
        large.join();
        // The library generates an accessor on the sixteenth call, long before the stack ends.
        once(() -> thrown(Exhaustion::reflective));

        once(() -> new long[Integer.MAX_VALUE]);
        once(() -> new long[100_000_000]);
        once(() -> new int[10_000][10_000]);
        SoftReference<Object> soft = new SoftReference<>(new byte[1 << 20]);
        for (int size : new int[] {1 << 20, 5000, 100}) {
            once(() -> fill(size));
            once(() -> all(new byte[8 << 20].length, soft.get()));
        }
        List<Object> cache = new ArrayList<>();
        for (int i = 0; i < 100; i++) {
            cache.add(new SoftReference<>(new byte[1 << 20]));
        }
        once(cache::size);
        once(() -> IntStream.range(0, 50).map(i -> ByteBuffer.allocateDirect(4 << 20).capacity()).sum());
    }
}
