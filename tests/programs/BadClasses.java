import static support.Check.classBytes;
import static support.Check.once;
import static support.Check.thrown;

import java.util.Arrays;
import java.util.Random;
import support.Loader;

/** Unverifiable classes from assembled/, and malformed ones made by damaging a good class. */
public class BadClasses {
    static final int UNVERIFIABLE = 22;

    public static class Good implements Cloneable {
        static final int NUMBER = 1;
        long alpha;
        long gamma;

        void first(String text) {}

        void other(String text) {}
    }

    static Object link(String name, byte[] bytes) {
        return Loader.copying("bad").define(name, bytes).getDeclaredFields().length;
    }

    static byte[] with(byte[] original, int at, int... values) {
        byte[] bytes = original.clone();
        for (int value : values) {
            bytes[at++] = (byte) value;
        }
        return bytes;
    }

    public static void main(String[] args) {
        for (int number = 1; number <= UNVERIFIABLE; number++) {
            String name = "Unverifiable" + number;
            // Version 49 has its types inferred, and 50 falls back to that.
            for (int version : new int[] {49, 50, 61}) {
                once(() -> link(name, with(classBytes(name), 7, version)));
            }
        }
        String name = Good.class.getName();
        byte[] good = classBytes(name);
        byte[][] damaged = {
            good, new byte[0], Arrays.copyOf(good, 9), Arrays.copyOf(good, good.length - 1),
            Arrays.copyOf(good, good.length + 1), with(good, 0, 1), with(good, 7, 44), with(good, 7, 99),
            with(good, 4, 0, 1), with(good, 4, 255, 255), with(good, 4, 255, 255, 0, 60), with(good, 8, 0, 0),
            with(good, 10, 2), with(good, 11, 99), with(good, 13, 0, 0),
        };
        for (byte[] bytes : damaged) {
            once(() -> link(name, bytes));
        }
        String[][] replacements = {
            {"alpha", "gamma"}, {"first", "other"}, {"alpha", "al;ha"}, {"first", "<irst"}, {"alpha", "al\0ha"},
            {"\0\1J", "\0\1V"}, {"\0\1I", "\0\1F"}, {"String;)V", "String;)Q"}, {"Code", "Coda"},
            {"lang/Cloneable", "lang//loneable"}, {"lang/Cloneable", "lang/Exception"}, {"lang/Object", "lang/String"},
            {"lang/Object", "lang/Absent"},
        };
        for (String[] pair : replacements) {
            once(() -> link(name, Loader.replace(good, pair[0], pair[1])));
        }
        // Whatever one damaged byte does, the VM goes on.
        Random random = new Random(1);
        StringBuilder verdicts = new StringBuilder();
        for (int i = 0; i < 500; i++) {
            byte[] bytes = with(good, random.nextInt(good.length), random.nextInt(256));
            verdicts.append(thrown(() -> link(name, bytes)).startsWith("java.lang.") ? '-' : '+');
        }
        once(() -> verdicts);
    }
}
