import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Random;
import java.util.stream.Stream;

/** Loops that a VM may run on vectors, at many lengths and alignments, with extreme values and shared arrays. */
public class ArrayLoops {
    static final int SIZE = 700;
    static final int ROUNDS = 160;
    static final double[] EXTREMES = {0.0, -0.0, Double.NaN, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY, 2.5,
        -2.5, 0x1p31, -0x1p31, 0x1p63, 1e300, Double.MIN_VALUE};

    static final class Data {
        final byte[] bytes = new byte[SIZE];
        final boolean[] flags = new boolean[SIZE];
        final short[] shorts = new short[SIZE];
        final char[] chars = new char[SIZE];
        final int[] ints = new int[SIZE];
        final long[] longs = new long[SIZE];
        final float[] floats = new float[SIZE];
        final double[] doubles = new double[SIZE];

        Data(Random random) {
            for (int i = 0; i < SIZE; i++) {
                longs[i] = random.nextLong() >> 8 * random.nextInt(8);
                ints[i] = random.nextInt(20) == 0 ? Integer.MIN_VALUE : random.nextInt() >> 8 * random.nextInt(4);
                chars[i] = (char) random.nextInt();
                shorts[i] = (short) random.nextInt();
                bytes[i] = (byte) random.nextInt();
                flags[i] = random.nextBoolean();
                doubles[i] = random.nextInt(40) == 0 ? EXTREMES[random.nextInt(EXTREMES.length)] : ints[i] / 7.0;
                floats[i] = (float) doubles[random.nextInt(i + 1)];
            }
        }

        Data(Data other) {
            System.arraycopy(other.bytes, 0, bytes, 0, SIZE);
            System.arraycopy(other.flags, 0, flags, 0, SIZE);
            System.arraycopy(other.shorts, 0, shorts, 0, SIZE);
            System.arraycopy(other.chars, 0, chars, 0, SIZE);
            System.arraycopy(other.ints, 0, ints, 0, SIZE);
            System.arraycopy(other.longs, 0, longs, 0, SIZE);
            System.arraycopy(other.floats, 0, floats, 0, SIZE);
            System.arraycopy(other.doubles, 0, doubles, 0, SIZE);
        }

        int hash() {
            return Arrays.deepHashCode(new Object[] {bytes, flags, shorts, chars, ints, longs, floats, doubles});
        }
    }

    /** Works on {@code a} from {@code s} up to {@code e}, and on {@code b}, which may be the same, {@code k} further. */
    interface Loop {
        double run(Data a, Data b, int s, int e, int k);
    }

    static Stream<Loop> narrow() {
        return Stream.of((a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                a.bytes[i] = (byte) (Math.max(a.bytes[i], b.bytes[i + k]) + k ^ Math.abs(a.bytes[i + 70]));
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                b.bytes[i + k] = a.bytes[i] == 7 || a.bytes[i] < -3 ? (byte) k : (byte) -a.bytes[i];
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                a.bytes[i] = (byte) (a.bytes[i] * 3 + (b.bytes[i + k] >> 1) + ((a.bytes[i] & 0xff) >>> 5 << 2));
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                a.bytes[i] = (byte) (b.bytes[i] >>> 3 ^ i ^ b.ints[i] >> k);
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                a.chars[i] = (char) ((a.chars[i] >> 2) + (b.shorts[i] >> 3) * (b.bytes[i + k] & 0xff));
                b.shorts[i] = (short) Math.min((byte) a.chars[i], b.shorts[i]);
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                a.shorts[i] = (short) (Math.max(a.chars[i], b.shorts[i + k]) + (a.shorts[i] + b.shorts[i] >> 1));
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                a.flags[i] = b.flags[i + k] ^ a.bytes[i] > 0;
            }
            return 0;
        });
    }

    static Stream<Loop> integers() {
        return Stream.of((a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                b.ints[i + k] = a.ints[i] * k + (a.ints[i] << b.bytes[i]) - Integer.rotateLeft(a.ints[i], 5);
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = e; i >= s; i--) {
                a.ints[i] = Math.abs(b.ints[i + k]) + i;
            }
            return 0;
        }, (a, b, s, e, k) -> {
            int j = 3;
            for (int i = s; i <= e; i++) {
                a.ints[i] = a.ints[i + 1] + j++;
                b.ints[i + k] ^= a.ints[i] >>> k;
            }
            return j;
        }, (a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                int value = a.ints[i];
                b.ints[i] = value < -1000 ? -1000 : value > 1000 ? 1000 : value;
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                b.ints[i] = a.ints[i] / 10 + Integer.bitCount(a.ints[i]) + Integer.numberOfLeadingZeros(a.ints[i]);
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                b.longs[i + k] = (a.longs[i] + a.ints[i] ^ a.longs[i] >>> 29) - (a.longs[i] << k) + a.chars[i];
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                b.longs[i] = Math.min(Math.abs(a.longs[i]) * 0x9e3779b97f4a7c15L, a.longs[i] >> 7);
                a.ints[i] = (int) (a.longs[i] >> k);
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                a.ints[i] = b.ints[i + 1] * s + b.chars[i] * e + b.bytes[i] * k + b.shorts[i] + (int) b.floats[i];
            }
            return 0;
        });
    }

    static Stream<Loop> floating() {
        return Stream.of((a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                b.doubles[i + k] = Math.fma(a.doubles[i], k, -Math.sqrt(Math.abs(a.doubles[i + 1]))) / a.floats[i];
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                b.floats[i] = Math.max(a.floats[i] * 0, b.floats[i + k] * 0) + Math.fma(a.floats[i], 0f, -0f);
                a.doubles[i] = Math.min(a.doubles[i] * 0, b.doubles[i + k] * 0);
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                b.doubles[i] = Math.floor(a.doubles[i]) * Math.ceil(a.doubles[i]) - Math.rint(a.doubles[i]) * a.ints[i];
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                b.ints[i] = (int) a.doubles[i];
                b.longs[i] = (long) a.doubles[i];
                b.floats[i] = (float) a.doubles[i] + a.longs[i];
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = s; i < e; i++) {
                float value = a.floats[i];
                float other = a.ints[i];
                b.floats[i] = value > other ? value : value <= 0 ? -other : Float.intBitsToFloat(a.chars[i] << 14);
            }
            return 0;
        });
    }

    static Stream<Loop> buffers() {
        ByteBuffer direct = ByteBuffer.allocateDirect(8 * SIZE);
        return Stream.of((a, b, s, e, k) -> {
            ByteBuffer view = ByteBuffer.wrap(a.bytes);
            for (int i = 0; i < e / 4; i++) {
                view.putInt(4 * i, b.ints[i] + b.bytes[i]);
            }
            return 0;
        }, (a, b, s, e, k) -> {
            ByteBuffer from = ByteBuffer.wrap(a.bytes).order(ByteOrder.LITTLE_ENDIAN);
            ByteBuffer to = ByteBuffer.wrap(b.bytes);
            int shift = k & 1;
            for (int i = 0; i < e / 8; i++) {
                to.putLong(8 * i + 3 * shift, from.getLong(8 * i) + 1);
            }
            return 0;
        }, (a, b, s, e, k) -> {
            for (int i = e; i > s; i--) {
                direct.putDouble(8 * i, a.ints[i]);
            }
            for (int i = s; i < e; i++) {
                direct.put(i + k + 800, (byte) (direct.get(i) + 1));
            }
            long sum = 0;
            for (int i = s; i < e; i++) {
                sum += direct.getShort(2 * i) + direct.getInt(4 * i + k);
            }
            return sum;
        }, (a, b, s, e, k) -> {
            String text = new String(a.chars);
            for (int i = s; i < e; i++) {
                b.ints[i] = Integer.reverseBytes(text.charAt(i));
            }
            return 0;
        });
    }

    static Stream<Loop> reductions() {
        return Stream.of((a, b, s, e, k) -> {
            int sum = k;
            for (int i = s; i < e; i++) {
                sum = sum + a.ints[i] * b.ints[i + k] - (a.bytes[i] & 0xff);
            }
            return sum;
        }, (a, b, s, e, k) -> {
            int count = 0;
            int least = k;
            long bits = 0;
            for (int i = e; i > s; i--) {
                if (a.bytes[i] > 100) {
                    count++;
                }
                if (a.ints[i] < least) {
                    least = a.ints[i];
                }
                bits += Long.bitCount(a.longs[i]);
            }
            return 1e12 * count + least + 0.25 * bits;
        }, (a, b, s, e, k) -> {
            long sum = 1;
            for (int i = s; i < e; i++) {
                sum += a.ints[i];
                b.ints[i + k] = i;
            }
            return sum;
        }, (a, b, s, e, k) -> {
            int product = 1;
            int common = -1;
            long odd = 0;
            for (int i = s; i < e; i++) {
                product *= a.ints[i] | 1;
                common &= a.ints[i] | 0x3ffffff0;
                odd ^= a.longs[i];
            }
            return product + common + (int) (odd ^ odd >> 32);
        }, (a, b, s, e, k) -> {
            double most = -0.0;
            for (int i = s; i < e; i++) {
                most = Math.max(most, a.doubles[i] * (k & 1));
            }
            return most;
        }, (a, b, s, e, k) -> {
            float least = 5;
            for (int i = s; i < e; i++) {
                least = Math.min(least, a.ints[i] * 0.5f);
            }
            return least;
        }, (a, b, s, e, k) -> {
            long sum = 0;
            int mixed = 0;
            for (int i = e; i > k; i--) {
                sum += (long) i * i - i % 7;
                mixed ^= i * k >> 3;
            }
            return sum + 0.5 * mixed;
        }, (a, b, s, e, k) -> {
            int count = 0;
            for (int i = s; i < e; i++) {
                switch (a.bytes[i]) {
                    case -2, 5, 6, 40, 61 -> count++;
                    case 7, 9 -> count += 100;
                    default -> { }
                }
            }
            return count;
        }, (a, b, s, e, k) -> {
            int hash = 0;
            for (int i = s; i < e; i++) {
                hash += a.ints[i];
                b.ints[i] = hash;
            }
            return hash;
        });
    }

    public static void main(String[] args) {
        Random random = new Random(1);
        Data[] inputs = {new Data(random), new Data(random)};
        Stream.of(narrow(), integers(), floating(), buffers(), reductions()).flatMap(loops -> loops).forEach(loop -> {
            int hash = 0;
            for (int round = 0; round < ROUNDS; round++) {
                Data a = new Data(inputs[round & 1]);
                Data b = round % 3 == 0 ? a : new Data(inputs[0]);
                int start = 70 + random.nextInt(16);
                int end = start + random.nextInt(round % 4 == 0 ? 40 : 540) - 2;
                double result = loop.run(a, b, start, end, random.nextInt(140) - 70 >> 6 * random.nextInt(2));
                hash = 31 * hash + Double.hashCode(result) + a.hash() + b.hash();
            }
            System.out.println(hash);
        });
    }
}
