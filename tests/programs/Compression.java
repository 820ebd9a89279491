import static support.Check.all;
import static support.Check.once;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Random;
import java.util.zip.DataFormatException;
import java.util.zip.Deflater;
import java.util.zip.Inflater;

/** Inflating, in pieces of every size and between every kind of buffer. */
public class Compression {
    private static final byte UNTOUCHED = 0x55;

    static byte[] sample(Random random, int length) {
        byte[] block = new byte[300];
        random.nextBytes(block);
        byte[] bytes = new byte[length];
        for (int at = 0; at < length; at += 100) {
            System.arraycopy(block, random.nextInt(200), bytes, at, Math.min(random.nextInt(101), length - at));
        }
        return bytes;
    }

    static byte[] deflate(byte[] plain, int level, boolean isRaw, byte[] dictionary) {
        Deflater deflater = new Deflater(level, isRaw);
        if (dictionary != null) {
            deflater.setDictionary(dictionary);
        }
        deflater.setInput(plain);
        deflater.finish();
        byte[] packed = new byte[plain.length + 1000];
        int length = 0;
        while (!deflater.finished()) {
            length += deflater.deflate(packed, length, packed.length - length);
        }
        deflater.end();
        return Arrays.copyOf(packed, length);
    }

    static ByteBuffer buffer(Random random, byte[] contents) {
        return random.nextBoolean() ? ByteBuffer.wrap(contents)
            : ByteBuffer.allocateDirect(contents.length).put(contents).flip();
    }

    static Object roundTrip(Random random, Inflater inflater, boolean isRaw) throws DataFormatException {
        int length = random.nextInt(1 << random.nextInt(21));
        byte[] plain = sample(random, length);
        byte[] packed = deflate(plain, random.nextInt(4), isRaw, null);
        byte[] blank = new byte[length + 100];
        Arrays.fill(blank, UNTOUCHED);
        ByteBuffer input = buffer(random, Arrays.copyOf(packed, packed.length + 7)).limit(0);
        ByteBuffer output = buffer(random, blank.clone());
        int piece = 1 + length / (1 + random.nextInt(1 << random.nextInt(8)));
        inflater.reset();
        inflater.setInput(input);
        boolean isTidy = true;
        while (!inflater.finished()) {
            input.limit(Math.min(input.capacity(), input.limit() + piece));
            inflater.inflate(output.limit(Math.min(blank.length, output.position() + random.nextInt(2 * piece + 1))));
            isTidy &= output.limit(blank.length).get(output.position()) == UNTOUCHED;
        }
        return all(output.flip().equals(ByteBuffer.wrap(plain)), isTidy, inflater.getBytesRead() == packed.length,
            isRaw ? 0 : inflater.getAdler());
    }

    static Object outcome(byte[] packed, byte[] dictionary) {
        Inflater inflater = new Inflater();
        inflater.setInput(packed);
        byte[] plain = new byte[5000];
        try {
            int length = inflater.inflate(plain);
            if (inflater.needsDictionary()) {
                System.out.println("needs " + inflater.getAdler());
                inflater.setDictionary(dictionary);
                length = inflater.inflate(plain);
            }
            return all(length, Arrays.hashCode(plain), inflater.finished(), inflater.needsInput());
        } catch (DataFormatException e) {
            return all(e.getMessage(), inflater.getBytesWritten());
        } finally {
            inflater.end();
        }
    }

    public static void main(String[] args) {
        Random random = new Random(1);
        for (boolean isRaw : new boolean[] {false, true}) {
            Inflater inflater = new Inflater(isRaw);
            for (int round = 0; round < 30; round++) {
                once(() -> roundTrip(random, inflater, isRaw));
            }
        }
        byte[] plain = sample(random, 3000);
        byte[] dictionary = Arrays.copyOf(plain, 500);
        once(() -> outcome(deflate(plain, 6, false, dictionary), dictionary));
        once(() -> outcome(deflate(plain, 6, false, dictionary), plain));
        byte[] packed = deflate(plain, 6, false, null);
        once(() -> outcome(Arrays.copyOf(packed, 200), null));
        once(() -> outcome(new byte[0], null));
        for (int at = 0; at < packed.length; at += 1 + at / 4) {
            byte[] damaged = packed.clone();
            damaged[at] ^= 0x16;
            once(() -> outcome(damaged, null));
        }
    }
}
