import static support.Check.all;
import static support.Check.hot;
import static support.Check.once;

import java.math.BigInteger;
import java.nio.CharBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import java.util.zip.Adler32;
import java.util.zip.CRC32;
import java.util.zip.CRC32C;
import java.util.zip.Checksum;

/** Library methods that a VM may replace, at every small length and alignment. */
public class Intrinsics {
    static final int LENGTHS = 70;

    interface Case {
        Object apply(int length, int at) throws Exception;
    }

    static class Animal {
        volatile short age;
        boolean isShorn = true;
    }

    static final class Sheep extends Animal implements Cloneable {
        final String name;
        double weight;

        Sheep(int age, String name) {
            this.age = (short) -age;
            this.name = name;
            weight = age / 3.0;
        }

        @Override
        public Sheep clone() throws CloneNotSupportedException {
            return (Sheep) super.clone();
        }
    }

    static int sweep(Case function) throws Exception {
        int hash = 0;
        for (int length = 1; length < LENGTHS; length++) {
            for (int at = 0; at < length; at += 1 + length / 12) {
                hash = 31 * hash + Arrays.deepHashCode(all(function.apply(length, at)));
            }
            hash = 31 * hash + Arrays.deepHashCode(all(function.apply(300 + 5 * length, 9 * length - 9)));
        }
        return hash;
    }

    static String text(int length, int at, char odd) {
        char[] chars = new char[length];
        for (int i = 0; i < length; i++) {
            chars[i] = i == at ? odd : (char) ('a' + i % 5);
        }
        return new String(chars);
    }

    static byte[] bytes(int length, int at) {
        return text(length, at, '\u00e9').getBytes(StandardCharsets.ISO_8859_1);
    }

    static void strings(char odd) {
        once(() -> sweep((n, at) -> {
            String a = text(n, at, odd);
            String b = text(n, n - 1, odd);
            String plain = text(n + at, -1, odd);
            return all(a.equals(b), a.compareTo(b), a.compareTo(plain), plain.compareTo(a), a.hashCode(),
                a.indexOf(odd),
                a.indexOf('c', at), a.lastIndexOf('b'), a.indexOf(b.substring(at)), a.indexOf("cde", at),
                a.lastIndexOf(odd, n - at), a.lastIndexOf('a', at - 1), a.indexOf(a.substring(at / 2, at + 1)),
                plain.indexOf(a), a.startsWith(b.substring(0, at)), a.toUpperCase(Locale.ROOT), a.toCharArray());
        }));
        once(() -> sweep((n, at) -> {
            String a = text(n, at, odd);
            byte[] utf8 = a.getBytes(StandardCharsets.UTF_8);
            return all(utf8, new String(utf8, at, n - at, StandardCharsets.UTF_8),
                a.getBytes(StandardCharsets.US_ASCII),
                StandardCharsets.ISO_8859_1.encode(CharBuffer.wrap(a.toCharArray())),
                new StringBuilder("x").append(a, at, n).append(n * -77777).insert(1, odd).reverse().toString());
        }));
    }

    /** Strings around a word's length, with the bytes that look like padding or are negative. */
    static int shortOrders() {
        var texts = IntStream.range(0, 11).boxed()
            .flatMap(n -> Stream.of("", "\0", "\0\0", "b", "\u00e9").map(end -> "a".repeat(n) + end)).toList();
        int hash = 0;
        for (String a : texts) {
            for (String b : texts) {
                hash = 31 * hash + a.compareTo(b);
            }
        }
        return hash;
    }

    public static void main(String[] args) {
        once(() -> all(shortOrders(), shortOrders(), shortOrders()));
        for (char odd : new char[] {'z', '\u00e9', '\u0161', '\uff62'}) {
            strings(odd);
        }
        once(() -> sweep((n, at) -> {
            byte[] a = bytes(n, at);
            byte[] b = bytes(n, -1);
            long[] longs = new long[n];
            Arrays.fill(longs, at, n, -1);
            char[] chars = text(n, at, '\uff62').toCharArray();
            return all(Arrays.equals(a, b), Arrays.mismatch(a, b), Arrays.compare(a, b), Arrays.compareUnsigned(a, b),
                Arrays.mismatch(longs, new long[n]), Arrays.equals(chars, chars.clone()), Arrays.copyOf(a, n + at),
                    longs);
        }));
        once(() -> sweep((n, at) -> {
            byte[] up = bytes(n, 0);
            int[] down = IntStream.range(0, n).toArray();
            Object[] objects = Arrays.stream(down).boxed().toArray();
            System.arraycopy(up, 0, up, at, n - at);
            System.arraycopy(down, at, down, 0, n - at);
            System.arraycopy(objects, 0, objects, at, n - at);
            return all(up, down, objects, Arrays.copyOfRange(objects, at, n + 2, Number[].class));
        }));
        once(() -> sweep((n, at) -> {
            byte[] data = bytes(4 * n, at);
            Checksum[] sums = {new CRC32(), new CRC32C(), new Adler32()};
            for (Checksum sum : sums) {
                sum.update(data, at, data.length - at);
                sum.update(n);
            }
            String encoded = Base64.getEncoder().encodeToString(data);
            return all(Arrays.stream(sums).mapToLong(Checksum::getValue).toArray(),
                Base64.getDecoder().decode(encoded));
        }));
        once(() -> sweep((n, at) -> {
            BigInteger a = new BigInteger(bytes(3 * n, at)).abs();
            BigInteger b = a.shiftRight(at * 7 + 1).setBit(0);
            return all(a.multiply(b), a.multiply(a), a.shiftLeft(at), a.modPow(BigInteger.valueOf(65537), b),
                a.divide(b));
        }));
        once(() -> sweep((n, at) -> {
            Class<?> type = List.of(int.class, String.class, Object[].class, Runnable.class, Object.class).get(at % 5);
            Object value = n % 2 == 0 ? "text" : new String[0];
            return all(type.isInstance(value), type.isAssignableFrom(value.getClass()), type.isArray(),
                type.isPrimitive(),
                type.isInterface(), type.getModifiers(), String.valueOf(type.getSuperclass()), type.isHidden());
        }));
        once(() -> sweep((n, at) -> {
            Sheep sheep = new Sheep(n, "name" + at).clone();
            return all(sheep.age, sheep.name, sheep.weight, sheep.isShorn, Math.multiplyExact((long) n << 40, -at));
        }));
        hot(() -> Math.multiplyExact(Long.MIN_VALUE, args.length - 1L));
        hot(() -> Objects.checkIndex(args.length - 1, 5));
        hot(() -> Objects.checkIndex(0L, args.length - 1L));
        hot(() -> "\u0161".charAt(args.length + 1));
    }
}
