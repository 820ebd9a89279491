import java.util.Arrays;
import java.util.function.DoubleBinaryOperator;
import java.util.function.LongBinaryOperator;

/** Every arithmetic opcode, on all pairs of awkward values, with variable and with constant operands. */
public class Arithmetic {
    static final int[] INTS = {
        0, 1, -1, 2, -2, 3, 7, -7, 31, 32, 33, 63, 64, 127, 128, -128, 255, 32767, 32768, 65535, 65536, 16777217,
        0x12345678, Integer.MAX_VALUE, Integer.MIN_VALUE, Integer.MIN_VALUE + 1,
    };
    static final long[] LONGS = {
        0, 1, -1, 2, -3, 10, 31, 32, 63, 64, 65, Integer.MAX_VALUE, Integer.MIN_VALUE, 1L << 31, 1L << 32, 0xffffffffL,
        (1L << 53) + 1, 0x0020000020000001L, 0x123456789abcdefL, -0x123456789abcdefL, Long.MAX_VALUE, Long.MIN_VALUE,
    };
    static final double[] DOUBLES = {
        0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 0.1, 3, 0.49999999999999994, 1e10, -1e10, 1e19, -1e19, 1e300,
        2147483647.5, -2147483648.5, 0x1p63, Float.MAX_VALUE, Float.MIN_VALUE, Double.MAX_VALUE, Double.MIN_VALUE,
        Double.NaN, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY,
    };
    static final int ROUNDS = 3;

    interface IntCase {
        long apply(int a, int b);
    }

    interface FloatCase {
        double apply(float a, float b);
    }

    static long mix(long hash, long value) {
        return Long.rotateLeft(hash, 7) * 31 + value;
    }

    static void ints(String name, IntCase operation) {
        longs(name, Arrays.stream(INTS).asLongStream().toArray(), (a, b) -> operation.apply((int) a, (int) b));
    }

    static void longs(String name, LongBinaryOperator operation) {
        longs(name, LONGS, operation);
    }

    static void floats(String name, FloatCase operation) {
        doubles(name, (a, b) -> operation.apply((float) a, (float) b));
    }

    static void doubles(String name, DoubleBinaryOperator operation) {
        long[] bits = Arrays.stream(DOUBLES).mapToLong(Double::doubleToRawLongBits).toArray();
        longs(name, bits, (a, b) ->
            Double.doubleToLongBits(operation.applyAsDouble(Double.longBitsToDouble(a), Double.longBitsToDouble(b))));
    }

    static void longs(String name, long[] values, LongBinaryOperator operation) {
        StringBuilder line = new StringBuilder(name);
        for (int round = 0; round < ROUNDS; round++) {
            long hash = 0;
            for (long a : values) {
                for (long b : values) {
                    try {
                        hash = mix(hash, operation.applyAsLong(a, b));
                    } catch (ArithmeticException e) {
                        hash = mix(hash, e.getMessage().hashCode());
                    }
                }
            }
            line.append(' ').append(Long.toHexString(hash));
        }
        System.out.println(line);
    }

    static int bits(boolean... conditions) {
        int bits = 0;
        for (boolean condition : conditions) {
            bits = bits << 1 | (condition ? 1 : 0);
        }
        return bits;
    }

    static double spill(int a, long b, float c, double d, int e, long f, float g, double h, int i, long j, float k,
            double l, int m, long n, float o, double p, byte q, short r, char s, boolean t, float u, double v) {
        return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j + 11 * k + 12 * l + 13 * m
            + 14 * n + 15 * o + 16 * p + 17 * q + 18 * r + 19 * s + (t ? 20 : 21) + 22 * u + 23 * v;
    }

    static void intOpcodes() {
        ints("iadd isub imul ineg", (a, b) -> mix(mix(a + b, a - b), mix(a * b, -a)));
        ints("idiv", (a, b) -> a / b);
        ints("irem", (a, b) -> a % b);
        ints("idiv by constants", (a, b) -> mix(mix(a / 2, a / -1), mix(a / 7, mix(a / -8, a / Integer.MIN_VALUE))));
        ints("irem by constants", (a, b) -> mix(mix(a % 2, a % -1), mix(a % 7, mix(a % -8, a % Integer.MIN_VALUE))));
        ints("imul by constants", (a, b) -> mix(mix(a * 3, a * -1), mix(a * 8, a * Integer.MIN_VALUE)));
        ints("int shifts", (a, b) -> mix(a << b, mix(a >> b, a >>> b)));
        ints("constant shifts", (a, b) -> mix(mix(a << 32, a >> 33), mix(a >>> -1, mix(a << 24 >> 24, a << 20 << 20))));
        ints("int logic", (a, b) -> mix(mix(a & b, a | b), mix(a ^ b, ~a & b)));
        ints("int identities", (a, b) ->
            mix(mix(a - a, a + b - b), mix(0 - (a - b), bits(a + 1 > a, a - b < 0, -a < 0))));
        ints("int compares", (a, b) ->
            bits(a < b, a <= b, a == b, a != b, a >= b, a > b, a < 0, a <= 0, a > 0, a >= 0));
        ints("narrowing", (a, b) -> mix(mix((byte) a, (char) a), mix((short) a, (char) (byte) b)));
        ints("widening", (a, b) -> mix((long) a * b, mix(a & 0xffffffffL, (long) (float) a + (long) (double) b)));
        ints("iinc", (a, b) -> mix(mix(a++, ++a), mix(b += 1000, b -= 32768)));
        ints("int bits", (a, b) -> mix(mix(Integer.bitCount(a), Integer.numberOfLeadingZeros(a)),
            mix(Integer.numberOfTrailingZeros(a), mix(Integer.reverse(a), Integer.reverseBytes(a)))));
        ints("small bits", (a, b) -> mix(Short.reverseBytes((short) a), Character.reverseBytes((char) a)));
        ints("int rotates", (a, b) -> mix(Integer.rotateLeft(a, b), Integer.rotateRight(a, b)));
        ints("int unsigned", (a, b) ->
            mix(Integer.compareUnsigned(a, b), mix(Integer.divideUnsigned(a, b), Integer.remainderUnsigned(a, b))));
        ints("int min max abs", (a, b) -> mix(Math.min(a, b), mix(Math.max(a, b), Math.abs(a))));
        ints("int floor", (a, b) -> mix(Math.floorDiv(a, b), Math.floorMod(a, b)));
        ints("int addExact", Math::addExact);
        ints("int subtractExact", Math::subtractExact);
        ints("int multiplyExact", Math::multiplyExact);
        ints("int negateExact", (a, b) -> mix(Math.negateExact(a), Math.incrementExact(b)));
    }

    static void longOpcodes() {
        longs("ladd lsub lmul lneg", (a, b) -> mix(mix(a + b, a - b), mix(a * b, -a)));
        longs("ldiv", (a, b) -> a / b);
        longs("lrem", (a, b) -> a % b);
        longs("ldiv by constants", (a, b) -> mix(mix(a / 2, a / -1), mix(a / 10, mix(a / -8, a / Long.MIN_VALUE))));
        longs("lrem by constants", (a, b) -> mix(mix(a % 2, a % -1), mix(a % 1000000007, a % (1L << 32))));
        longs("long shifts", (a, b) -> mix(mix(a << b, a >> b), mix(a >>> b, mix(a << 64, a >>> 65))));
        longs("long logic", (a, b) -> mix(mix(a & b, a | b), mix(a ^ b, mix(a & 0xffffffffL, a | 0x80000000L))));
        longs("lcmp", (a, b) -> bits(a < b, a <= b, a == b, a != b, a >= b, a > b, a > 0x80000000L, (int) a == 0));
        longs("l2x", (a, b) -> mix((int) a, mix(Float.floatToIntBits(a), Double.doubleToLongBits(b))));
        longs("long bits", (a, b) -> mix(mix(Long.bitCount(a), Long.numberOfLeadingZeros(a)),
            mix(Long.numberOfTrailingZeros(a), mix(Long.reverse(a), Long.reverseBytes(a)))));
        longs("long unsigned", (a, b) ->
            mix(Long.compareUnsigned(a, b), mix(Long.divideUnsigned(a, b), Long.remainderUnsigned(a, b))));
        longs("long min max abs", (a, b) -> mix(Math.min(a, b), mix(Math.max(a, b), Math.abs(a))));
        longs("multiplyHigh", Math::multiplyHigh);
        longs("long addExact", Math::addExact);
        longs("long subtractExact", Math::subtractExact);
        longs("long multiplyExact", Math::multiplyExact);
    }

    static void floatingOpcodes() {
        floats("fadd", (a, b) -> a + b);
        floats("fsub", (a, b) -> a - b);
        floats("fmul", (a, b) -> a * b);
        floats("fdiv", (a, b) -> a / b);
        floats("frem", (a, b) -> a % b);
        floats("fneg", (a, b) -> -a);
        floats("fcmp", (a, b) -> bits(a < b, a <= b, a == b, a != b, a >= b, a > b, !(a < b), !(a >= b), a != a));
        floats("f2i f2l", (a, b) -> mix((int) a, (long) b) % 1000003);
        floats("float min", Math::min);
        floats("float max", Math::max);
        floats("float abs round", (a, b) -> Math.abs(a) + Math.round(b));
        floats("float fma", (a, b) -> Math.fma(a, b, 0.1f));
        doubles("dadd", (a, b) -> a + b);
        doubles("dsub", (a, b) -> a - b);
        doubles("dmul", (a, b) -> a * b);
        doubles("ddiv", (a, b) -> a / b);
        doubles("drem", (a, b) -> a % b);
        doubles("plus zero", (a, b) -> a + 0.0);
        doubles("times zero", (a, b) -> a * 0.0);
        doubles("from zero", (a, b) -> 0.0 - a);
        doubles("minus itself", (a, b) -> a - a);
        doubles("no fusing", (a, b) -> a * b + a / 3);
        doubles("dcmp", (a, b) -> bits(a < b, a <= b, a == b, a != b, a >= b, a > b, !(a < b), !(a >= b), a != a));
        doubles("d2i d2l", (a, b) -> mix(mix((int) a, (byte) a), mix((char) a, (long) b)) % 1000003);
        doubles("double min", Math::min);
        doubles("double max", Math::max);
        doubles("double compare", Double::compare);
        doubles("copySign", (a, b) -> b != b ? 0 : Math.copySign(Math.abs(a), b));
        doubles("floor", (a, b) -> Math.floor(a));
        doubles("ceil", (a, b) -> Math.ceil(a));
        doubles("rint", (a, b) -> Math.rint(a));
        doubles("round signum", (a, b) -> Math.round(a) * Math.signum(b));
        doubles("sqrt", (a, b) -> Math.sqrt(a));
        doubles("double fma", (a, b) -> Math.fma(a, b, 0.1));
        doubles("strict", (a, b) -> StrictMath.sin(a) + StrictMath.log(b) + StrictMath.pow(a, b));
        // These may be a unit in the last place off.
        doubles("sin cos tan", (a, b) -> (float) Math.sin(a) + (float) Math.cos(a) + (float) Math.tan(b));
        doubles("log exp", (a, b) -> (float) Math.log(a) + (float) Math.log10(a) + (float) Math.exp(b));
        doubles("pow", (a, b) -> (float) Math.pow(a, b));
        doubles("pow by constants", (a, b) -> (float) Math.pow(a, 2) - (float) Math.pow(b, 0.5));
    }

    public static void main(String[] args) {
        intOpcodes();
        longOpcodes();
        floatingOpcodes();
        ints("stack arguments", (a, b) -> Double.doubleToLongBits(spill(
            a, b, a, b, b, a, 1, 2, a, 3, b, 4, b, a, 5, a, (byte) a, (short) b, (char) a, a < b, b, a)));
    }
}
