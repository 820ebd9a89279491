import static support.Check.all;
import static support.Check.once;

import java.util.function.IntToLongFunction;

/** Code that runs hot under one assumption, which then fails while it is on the stack. */
public class Speculation {
    static final int WARM = 30_000;
    static Object escaped;
    static Shape current = new Shape();

    static class Shape {
        int sides() {
            return 1;
        }
    }

    interface Source {
        long next();
    }

    /** Loaded by name, so that nothing loads it early. */
    public static class Triangle extends Shape implements Source {
        @Override
        int sides() {
            return 3;
        }

        @Override
        public long next() {
            return 1000;
        }
    }

    static class Pair {
        long first;
        double second;
        Pair link;
        byte small;

        Pair(long first, double second) {
            this.first = first;
            this.second = second;
        }

        synchronized long locked(int i) {
            if (i == WARM) {
                escaped = this;
                return Thread.holdsLock(this) ? 1_000_000 : -1;
            }
            return first;
        }
    }

    static long hierarchyChanges() throws ReflectiveOperationException {
        long sum = 0;
        for (int i = 0; i < WARM + 100; i++) {
            sum += current.sides() + replaceAt(i) + current.sides();
        }
        return sum;
    }

    static int replaceAt(int i) throws ReflectiveOperationException {
        if (i == WARM) {
            current = (Shape) Class.forName("Speculation$Triangle").getConstructor().newInstance();
        }
        return 0;
    }

    static long virtualObjects(int i) {
        Pair a = new Pair(i, i / 2.0);
        Pair b = new Pair(-i, 0);
        int[] array = {i, i + 1};
        Integer boxed = i & 63;
        a.link = b;
        b.link = a;
        a.small = (byte) i;
        synchronized (b) {
            b.first += a.locked(i);
            if (i > WARM) {
                escaped = all(a.link.link == a, a.small, a.second, array, Thread.holdsLock(b),
                    boxed == (Integer) (i & 63));
                b.notify();
            }
        }
        return b.first + array[1] + boxed;
    }

    static double manyLiveValues(int n) {
        int a = 1;
        long b = 2;
        float c = 3;
        double d = 4;
        String e = "e";
        Pair f = new Pair(5, 6);
        synchronized (f) {
            for (int outer = 0; outer < 3; outer++) {
                for (int i = 0; i < n; i++) {
                    a = a * 31 + i;
                    b += a;
                    c += 0.25f;
                    d += b % 7 + (i == n - 1 ? (e += outer).length() : f.first++ % 3);
                }
            }
        }
        return a + b + c + d + e.hashCode() + f.first;
    }

    static int implicitChecks(int[] array, int index, Object value, int divisor) {
        int progress = 0;
        try {
            progress += array.length;
            array[index]++;
            progress += ((String) value).length();
            progress += 100 / divisor;
        } catch (RuntimeException e) {
            progress = -progress - e.getMessage().length();
        }
        return progress;
    }

    static long aliases(Pair a, Pair b, long[] x, long[] y) {
        long sum = 0;
        for (int i = 0; i < x.length; i++) {
            sum += a.first + x[0];
            b.first++;
            y[0] += 2;
        }
        return sum;
    }

    static long sum(IntToLongFunction function) {
        long sum = 0;
        for (int i = 0; i < WARM + 3; i++) {
            sum = 3 * sum + function.applyAsLong(i);
        }
        return sum;
    }

    public static void main(String[] args) {
        once(Speculation::hierarchyChanges);
        once(() -> all(sum(Speculation::virtualObjects), escaped));
        once(() -> manyLiveValues(WARM));
        int[] array = new int[2];
        once(() -> sum(i -> implicitChecks(i == WARM ? null : array, i > WARM ? 2 : 1, "text", 5)));
        once(() -> all(sum(i -> implicitChecks(array, 0, i == WARM ? 1 : "text", i > WARM ? 0 : 5)), array));
        once(() -> sum(i -> {
            Pair pair = new Pair(i, 0);
            long[] longs = new long[4];
            return i < WARM ? aliases(pair, new Pair(0, 0), longs, new long[1]) : aliases(pair, pair, longs, longs);
        }));
        Source[] sources = {() -> 1, () -> 2, () -> 3, (Source) current};
        once(() -> sum(i -> sources[i < WARM / 2 ? 0 : i < WARM ? i % 2 : i % 4].next()));
        once(() -> sum(i -> switch (i / WARM * (i % 4)) {
            case 0 -> 5;
            case 1 -> new StringBuilder().append(i).reverse().toString().hashCode();
            default -> Long.parseLong("7" + i);
        }));
        once(() -> sum(i -> {
            int count = 0;
            int start = i < WARM ? 0 : Integer.MAX_VALUE - 5;
            for (int k = start; k >= 0 && k <= start + 5; k += 2) {
                count++;
            }
            return count;
        }));
    }
}
