import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.function.IntToLongFunction;

/** Each optimisation, first on tame inputs until it is compiled, and then on those that it must not assume away. */
public final class Optimizations {
    private Optimizations() {}

    private static final int TAME = 400;
    private static final int[] EDGES = {
        0, 1, -1, 2, 7, 63, 64, 65, -128, 127, 128, Integer.MAX_VALUE, Integer.MAX_VALUE - 2, Integer.MIN_VALUE,
        Integer.MIN_VALUE + 2,
    };
    private static final Random RANDOM = new Random(5);
    private static Object kept;

    static final class Cell implements Cloneable {
        int count;
        long total;
        Cell next;

        synchronized Cell add(int amount) {
            total += 100 / amount;
            if (amount == 7) {
                kept = this;
            }
            count += Thread.holdsLock(Optimizations.class) ? 0 : 1;
            return this;
        }

        Cell copy() {
            try {
                return (Cell) clone();
            } catch (CloneNotSupportedException e) {
                throw new AssertionError(e);
            }
        }
    }

    private static void check(String name, IntToLongFunction sample) {
        long hash = 0;
        for (int round = 0; round < TAME; round++) {
            hash = hash * 31 + sample.applyAsLong(40 + round % 20);
        }
        List<Object> results = new ArrayList<>(List.of(hash));
        for (int pass = 0; pass < 2; pass++) {
            for (int edge : EDGES) {
                try {
                    results.add(sample.applyAsLong(edge));
                } catch (RuntimeException e) {
                    results.add(e.getClass().getSimpleName());
                }
            }
        }
        System.out.println(name + " " + results);
    }

    /** Runs a loop on a fresh array, and reports what it wrote even if it throws. */
    private static void checkLoop(String name, Loop loop) {
        int[] original = RANDOM.ints(64).toArray();
        check(name, n -> {
            int[] values = original.clone();
            long result;
            try {
                result = loop.run(values, n);
            } catch (ArrayIndexOutOfBoundsException e) {
                result = -1;
            }
            return result * 31 + Arrays.hashCode(values);
        });
    }

    interface Loop {
        long run(int[] values, int n);
    }

    private static long shift(int[] to, int[] from, int n) {
        for (int i = 0; i < n; i++) {
            to[i + 1] = from[i] * 3 + (from[i] >> 2);
        }
        return 0;
    }

    private static void loops() {
        checkLoop("reductions", (values, n) -> {
            int sum = 5;
            int least = 9;
            int bits = 1;
            for (int i = 0; i < n; i++) {
                sum += values[i];
                least = Math.min(least, values[i]);
                bits ^= values[i] << 3;
            }
            return sum * 31L + least * 7L + bits;
        });
        checkLoop("aliases", (values, n) -> shift(values, n < 40 || n > 59 ? values : values.clone(), n & 63));
        checkLoop("downwards", (values, n) -> {
            for (int i = n; i >= 3; i -= 3) {
                values[i - 3] += values[i];
            }
            return 0;
        });
        checkLoop("strides", (values, n) -> {
            for (int i = 0; i <= n / 2; i += 2) {
                values[2 * i + 1] ^= values[63 - i];
            }
            return 0;
        });
        checkLoop("wraps", (values, n) -> {
            long sum = 0;
            for (int i = n - 20, left = 64; i <= n && left > 0; i += 3) {
                sum += i / 4 + i % 8 + values[--left];
            }
            return sum;
        });
        checkLoop("unequal", (values, n) -> {
            for (int i = 5; i != n; i++) {
                values[i] = -values[i];
            }
            return 0;
        });
        checkLoop("test last", (values, n) -> {
            int i = 1;
            do {
                values[i] += values[i - 1];
            } while (++i < n);
            return i;
        });
        checkLoop("counter in a field", (values, n) -> {
            Cell cell = new Cell();
            kept = cell;
            for (Cell same = n == 7 ? cell : new Cell(); cell.count < n; cell.count++) {
                cell.total += values[cell.count];
                same.count += n == 7 ? 1 : 0;
            }
            return cell.total;
        });
        check("lanes", n -> {
            int length = n & 127;
            byte[] bytes = new byte[length];
            char[] chars = new char[length];
            long[] longs = new Random(n).longs(length).toArray();
            double[] doubles = new Random(n).doubles(length).map(x -> x < 0.1 ? Double.NaN : x < 0.2 ? -0.0 : x).toArray();
            new Random(n).nextBytes(bytes);
            for (int i = 0; i < length; i++) {
                bytes[i] = (byte) (bytes[i] + n ^ 0x5a);
            }
            for (int i = 0; i < length; i++) {
                chars[i] = (char) ((chars[i] + n) * 300);
            }
            for (int i = 0; i < length; i++) {
                longs[i] = longs[i] * 5 - (longs[i] >>> n);
            }
            for (int i = 0; i < length; i++) {
                doubles[i] = Math.min(-doubles[i], 0.0) / 3 + Math.sqrt(doubles[i]);
            }
            return Arrays.deepHashCode(new Object[] {bytes, chars, longs, doubles});
        });
    }

    private static long quotients(int x, long y) {
        long ints = x / 3 + 3L * (x / -7) + 5L * (x / 8) + 7L * (x % 10) + 11L * (x % -16) + 13L * (x / Integer.MAX_VALUE);
        long longs = y / 3 + 3 * (y / -7) + 5 * (y / 1024) + 7 * (y % 1_000_000_007L) + 11 * (y / Long.MAX_VALUE);
        return ints ^ longs ^ x / Integer.MIN_VALUE ^ y % Long.MIN_VALUE ^ x / -1 ^ y / -1;
    }

    private static void objects() {
        check("escapes under a lock", n -> {
            kept = null;
            Cell cell = new Cell();
            cell.next = new Cell();
            cell.next.next = cell;
            return cell.add(n).add(n - 1).total + cell.next.next.count + (kept == cell ? 1000 : 0);
        });
        check("merges", n -> {
            Cell first = new Cell();
            Cell second = n % 2 == 0 ? new Cell() : n > 30 ? new Cell() : first;
            second.count = n;
            return first.count + 100 / (n - 2) + (first == second ? 1000 : 0);
        });
        check("boxes", n -> {
            Object small = n;
            Object wide = (long) n;
            Object letter = (char) n;
            kept = n < 40 || n > 59 ? small : null;
            int same = (small == (Object) n ? 1 : 0) + (wide == (Object) (long) n ? 2 : 0);
            return same + (letter == (Object) (char) n ? 4 : 0) + (kept == small ? 8 : 0);
        });
        check("clones", n -> {
            Cell cell = new Cell();
            cell.count = n;
            cell.next = cell;
            Cell copy = cell.copy();
            cell.count++;
            return copy.count + 3L * copy.next.count;
        });
        check("small matrices", n -> {
            int[][] rows = new int[3][n % 100];
            rows[1][1] = n;
            return rows[0][1] + rows[1][1] + rows[2].length;
        });
    }

    private static void intrinsics() {
        check("division", n -> quotients(n * n * n, (long) n << 32) + quotients(n, n * 0x1234_5678_9abL));
        check("unsigned", n -> Integer.divideUnsigned(-5, n) + Long.remainderUnsigned(-5, n));
        check("fused", n -> Double.doubleToLongBits(Math.fma(0.1, n, -n / 10.0) + Math.fma(0.1f, n, -n / 10f)));
        check("short strings", n -> {
            String text = "abcdefghijklmnopqrst".substring(0, Math.floorMod(n, 20));
            long equal = 0;
            for (int i = 0; i <= text.length(); i++) {
                String other = i == text.length() ? new String(text.toCharArray()) : text.replace(text.charAt(i), '_');
                equal = equal * 2 + (text.equals(other) ? 1 : 0);
            }
            return equal;
        });
        Class<?>[] types = {int.class, void.class, Object.class, List.class, String[].class, Cell.class, Thread.State.class};
        check("classes", n -> {
            Class<?> type = types[Math.floorMod(n, types.length)];
            String flags = Modifier.toString(type.getModifiers()) + type.isInterface() + type.isPrimitive();
            return (flags + type.isArray() + type.getSuperclass()).hashCode();
        });
        check("ignored exceptions", n -> {
            try {
                return EDGES[n % 20] / (n % 3);
            } catch (ArrayIndexOutOfBoundsException e) {
                return 1;
            } catch (ArithmeticException e) {
                return 2;
            }
        });
    }

    public static void main(String[] args) {
        loops();
        objects();
        intrinsics();
    }
}
