import static support.Check.once;

/** A frame that must be deoptimised while the heap is full leaves no lock behind. Needs a small heap. */
public class Starved {
    static final Object OUTER = new Object();
    static final Object INNER = new Object();
    static Object[] ballast;
    static Object kept;

    static void fill(int size) {
        try {
            while (true) {
                ballast = new Object[] {ballast, new byte[size]};
            }
        } catch (OutOfMemoryError e) {
            if (size > 0) {
                fill(size / 16);
            }
        }
    }

    static void fillIf(boolean now) {
        if (now) {
            fill(1 << 16);
        }
    }

    static synchronized long work(int x, boolean starves) {
        synchronized (OUTER) {
            long[] removed = new long[16];
            removed[3] = x;
            synchronized (removed) {
                synchronized (INNER) {
                    fillIf(starves);
                    if (starves) {
                        kept = removed;
                        kept = new long[1 << 20];
                    }
                    return removed[3];
                }
            }
        }
    }

    public static void main(String[] args) {
        for (int i = 0; i < 20_000; i++) {
            work(i, false);
        }
        try {
            work(0, true);
        } catch (OutOfMemoryError e) {
            ballast = null;
            once(() -> Thread.holdsLock(OUTER) + " " + Thread.holdsLock(INNER) + " " + Thread.holdsLock(Starved.class));
        }
    }
}
