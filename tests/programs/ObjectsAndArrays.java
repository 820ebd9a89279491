import static support.Check.all;
import static support.Check.hot;

import java.io.Serializable;
import java.util.Arrays;

/** Arrays, fields, casts, switches and exception handling. */
public class ObjectsAndArrays {
    interface Marker {}

    interface SubMarker extends Marker {}

    static class Fields implements Cloneable, SubMarker {
        static volatile long shared;
        boolean z;
        byte b;
        char c;
        short s;
        int i;
        long j;
        float f;
        double d;
        Object o;

        Fields copy() throws CloneNotSupportedException {
            return (Fields) clone();
        }
    }

    static class MoreFields extends Fields {
        byte packed;
        volatile double v;
    }

    static class Deep2 extends MoreFields {}

    static class Deep3 extends Deep2 {}

    static class Deep4 extends Deep3 {}

    static class Deep5 extends Deep4 {}

    static class Deep6 extends Deep5 {}

    static class Deep7 extends Deep6 {}

    static class Deep8 extends Deep7 {}

    static class Deep9 extends Deep8 {}

    static class Uncloneable {
        Object copy() throws CloneNotSupportedException {
            return clone();
        }
    }

    static int minusOne = -1;
    static int zero;
    static Object text = "text";

    static String types(Object o) {
        boolean[] tests = {
            o instanceof Marker, o instanceof Fields, o instanceof Deep8, o instanceof Deep9, o instanceof Cloneable,
            o instanceof Serializable, o instanceof Object[], o instanceof Marker[], o instanceof Deep8[],
            o instanceof int[], o instanceof Object[][], o instanceof Cloneable[], o instanceof Comparable,
        };
        StringBuilder result = new StringBuilder();
        for (boolean test : tests) {
            result.append(test ? '1' : '0');
        }
        return result.toString();
    }

    static Object[] fields(int n) throws CloneNotSupportedException {
        MoreFields a = new MoreFields();
        a.z = n != 0;
        a.b = (byte) n;
        a.c = (char) n;
        a.s = (short) n;
        a.i = n;
        a.j = Fields.shared = (long) n << 20;
        a.f = n;
        a.d = a.v = n / 3.0;
        a.o = text;
        a.packed = (byte) ~n;
        MoreFields b = (MoreFields) a.copy();
        return all(b.z, b.b, (int) b.c, b.s, b.i++, b.j--, b.f, b.d, b.o, b.packed, b.v, b.i, a.i, Fields.shared);
    }

    static Object[] elements(int n) {
        return all(new boolean[] {n > 0, n < 0}.clone(), new byte[] {(byte) n}[0] + 0, new char[] {(char) n}[0] + 0,
            new short[] {(short) n}[0] + 0, new long[] {n, 1}.clone(), new float[] {n}, new double[] {n, -0.0});
    }

    static int table(int key) {
        return switch (key) {
            case -2 -> 1;
            case -1, 1 -> 2;
            case 0 -> 3;
            case 3 -> 4;
            default -> 5;
        };
    }

    static int topTable(int key) {
        return switch (key) {
            case Integer.MAX_VALUE - 2 -> 1;
            case Integer.MAX_VALUE - 1 -> 2;
            case Integer.MAX_VALUE -> 3;
            default -> 4;
        };
    }

    static int lookup(int key) {
        return switch (key) {
            case Integer.MIN_VALUE -> 1;
            case -1000 -> 2;
            case 0 -> 3;
            case 3, 4, 5 -> 4;
            case 70000 -> 5;
            case Integer.MAX_VALUE -> 6;
            default -> 7;
        };
    }

    static String unwind(int depth, int how) {
        StringBuilder log = new StringBuilder();
        long kept = depth * 1000000007L;
        try {
            try {
                synchronized (log) {
                    kept++;
                    log.append(depth > 0 ? unwind(depth - 1, how) : "" + new int[how][10 / how].length);
                    kept++;
                }
            } catch (ArithmeticException e) {
                if (depth < 2) {
                    throw e;
                }
                log.append(e.getMessage());
            } finally {
                log.append(Thread.holdsLock(log));
            }
        } catch (NegativeArraySizeException | ArrayStoreException e) {
            log.append(e);
        }
        return log.append(kept).toString();
    }

    /** A range check that is hoisted out of a loop must still fail at the right iteration. */
    static Object[] fill(int from, int to, int step, int offset) {
        int[] array = new int[6];
        try {
            for (int i = from; step > 0 ? i < to : i > to; i += step) {
                array[i + offset] = i + 1;
            }
        } catch (ArrayIndexOutOfBoundsException e) {
            return all(array, e.getMessage());
        }
        return all(array, "whole");
    }

    static Object copy(Object from, int start, Object to, int at, int length) {
        try {
            System.arraycopy(from, start, to, at, length);
            return to;
        } catch (RuntimeException e) {
            return all(to, e);
        }
    }

    static void arrays() {
        hot(() -> new int[3][minusOne + 4]);
        hot(() -> new String[2][1][][]);
        hot(() -> new long[0][minusOne]);
        hot(() -> new byte[minusOne]);
        hot(() -> new Object[minusOne * 5]);
        hot(() -> new int[3][zero][7]);
        hot(() -> (new int[2])[minusOne]);
        hot(() -> (new Object[2])[minusOne + 3] = text);
        hot(() -> (new double[zero])[Integer.MIN_VALUE]++);
        hot(() -> ((Object[]) new Integer[1])[zero] = text);
        hot(() -> ((Object[]) new Integer[1])[1] = text);
        hot(() -> ((Object[]) new Marker[1][])[zero] = new Object[0]);
        hot(() -> (((Object[]) new Marker[1][])[zero] = new Deep9[0]) != null);
        hot(() -> all(fill(0, 6, 1, 0), fill(0, 7, 1, 0), fill(5, -3, -1, 0), fill(0, 9, 2, 1), fill(9, 3, 1, 0)));
        hot(() -> all(fill(0, 3, 1, Integer.MAX_VALUE), fill(1, Integer.MAX_VALUE, Integer.MAX_VALUE, 0)));
        hot(() -> Arrays.copyOf(new Object[] {text, 1}, 3, String[].class));
        hot(() -> all(Arrays.copyOf(new String[] {"a"}, 2), Arrays.copyOfRange(new long[] {1, 2, 3}, 2, 5)));
    }

    static void arrayCopies() {
        hot(() -> {
            short[] up = {1, 2, 3, 4, 5};
            String[] down = {"a", "b", "c", "d"};
            return all(copy(up, 0, up, 1, 4), copy(down, 1, down, 0, 3), copy(up, 5, up, 5, 0));
        });
        hot(() -> copy(new Object[] {"a", null, 3, "d"}, 0, new String[4], 0, 4));
        hot(() -> copy(new Integer[] {3}, 0, new String[1], 0, 1));
        hot(() -> all(copy(new int[1], 0, new long[1], 0, 1), copy(new int[1], 0, new Object[1], 0, 0)));
        hot(() -> all(copy(new Object[1], 0, new byte[1], 0, 1), copy(text, 0, new int[1], 0, 1)));
        hot(() -> all(copy(new int[1], 0, text, 0, 1), copy(null, 0, text, 0, 1), copy(text, 0, null, 0, 1)));
        hot(() -> all(copy(new int[2], -1, new int[2], 0, 1), copy(new byte[2], 0, new byte[2], -1, 1)));
        hot(() -> all(copy(new long[2], 0, new long[2], 0, -1), copy(new int[2], 1, new int[3], 0, 2)));
        hot(() -> all(copy(new Object[3], 0, new Object[2], 1, 2), copy(new Object[2], -2, new Object[2], 0, 1)));
        hot(() -> copy(new int[2], 1, new int[2], 1, Integer.MAX_VALUE));
    }

    public static void main(String[] args) {
        arrays();
        arrayCopies();
        hot(() -> all(fields(minusOne * 40000), fields(0x1ff80), elements(minusOne * 40000)));
        hot(() -> new Uncloneable().copy());
        Object[] samples = {
            null, text, new Fields(), new Deep7(), new Deep8(), new Deep9(), new int[0], new int[0][], new Deep9[0],
            new SubMarker[0], new Object[0], new String[0][], new Deep7[0],
        };
        hot(() -> Arrays.stream(samples).map(ObjectsAndArrays::types).toList());
        hot(() -> (Integer) text);
        hot(() -> (Marker) text);
        hot(() -> (Deep9) samples[4]);
        hot(() -> (long[]) samples[6]);
        hot(() -> (Marker[]) samples[11]);
        hot(() -> (java.sql.Date) samples[8]);
        hot(() -> all((Deep9) samples[0], Marker.class.cast(text)));
        int[] keys = {Integer.MIN_VALUE, -1000, -3, -2, -1, 0, 1, 2, 3, 4, 6, 70000, 2147483645, Integer.MAX_VALUE};
        hot(() -> Arrays.stream(keys).map(key -> 100 * table(key) + 10 * topTable(key) + lookup(key)).toArray());
        hot(() -> all(unwind(3, 2), unwind(3, 0), unwind(3, -1)));
        hot(() -> unwind(1, 0));
        hot(() -> all(text == "text", new String("text").intern() == text, "\0\ud800\u20ac".chars().toArray()));
        hot(() -> {
            Object o = new Object();
            int hash = o.hashCode();
            synchronized (o) {
                return all(hash == System.identityHashCode(o), hash >= 0, System.identityHashCode(null));
            }
        });
    }
}
