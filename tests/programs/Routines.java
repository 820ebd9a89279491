import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.Base64;
import java.util.HexFormat;
import java.util.Random;
import java.util.zip.Adler32;
import java.util.zip.CRC32;
import java.util.zip.CRC32C;
import java.util.zip.Checksum;
import javax.crypto.Cipher;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.IvParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/** Cryptography, big numbers, sorts and fills on seeded input, run often enough for optimised code to take over. */
public class Routines {
    static final Random RANDOM = new Random(1);

    static byte[] bytes(int length) {
        byte[] bytes = new byte[length];
        RANDOM.nextBytes(bytes);
        return bytes;
    }

    /** Every so often, one that is about to wrap. */
    static byte[] counter(int round) {
        byte[] counter = bytes(16);
        Arrays.fill(counter, round % 17, 16, (byte) -1);
        return counter;
    }

    static int ciphers(int round) throws Exception {
        var key = new SecretKeySpec(bytes(16 + 8 * (round % 3)), "AES");
        int hash = 0;
        for (String name : new String[] {"AES/GCM/NoPadding", "AES/CBC/PKCS5Padding", "AES/CTR/NoPadding",
            "AES/ECB/PKCS5Padding"}) {
            var parameters =
                name.contains("GCM") ? new GCMParameterSpec(128, bytes(12))
                    : name.contains("ECB") ? null : new IvParameterSpec(counter(round));
            Cipher cipher = Cipher.getInstance(name);
            cipher.init(Cipher.ENCRYPT_MODE, key, parameters);
            int length = round % 8 == 0 ? 9 * round : round;
            byte[] secret = new byte[cipher.getOutputSize(length + 5)];
            int head = cipher.update(bytes(5), 0, 5, secret);
            cipher.doFinal(bytes(length), 0, length, secret, head);
            cipher.init(Cipher.DECRYPT_MODE, key, parameters);
            hash = 31 * hash + Arrays.hashCode(secret) + Arrays.hashCode(cipher.doFinal(secret));
            cipher.init(Cipher.DECRYPT_MODE, key, parameters);
            hash += Arrays.hashCode(Arrays.copyOf(secret, cipher.doFinal(secret, 0, secret.length, secret)));
        }
        return hash;
    }

    static int base64(int round) {
        byte[] data = bytes(round);
        byte[] damaged = Base64.getEncoder().encode(bytes(3 * round + 3));
        damaged[round] = '*';
        int hash = 0;
        try {
            Base64.getDecoder().decode(damaged);
        } catch (IllegalArgumentException e) {
            hash = e.getMessage().hashCode();
        }
        byte[][] texts = {
            Base64.getEncoder().encode(data), Base64.getUrlEncoder().encode(data), Base64.getMimeEncoder().encode(data)
        };
        return hash + Arrays.deepHashCode(new Object[] {texts, Base64.getDecoder().decode(texts[0]),
            Base64.getUrlDecoder().decode(texts[1]), Base64.getMimeDecoder().decode(texts[2])});
    }

    static int numbers(int round) {
        BigInteger a = new BigInteger(bytes(1 + round));
        BigInteger b = new BigInteger(bytes(1 + RANDOM.nextInt(200)));
        BigInteger modulus = round % 7 == 0 ? BigInteger.ONE.shiftLeft(64 + round).subtract(BigInteger.ONE)
            : new BigInteger(1, bytes(2 + round / 2)).setBit(0);
        return Arrays.asList(a.multiply(a), a.multiply(b), a.modPow(BigInteger.valueOf(65537 + round), modulus),
            a.shiftLeft(round), a.shiftRight(round), a.pow(3), a.gcd(b), a.toString()).hashCode();
    }

    static int sorts(int round) {
        int length = round == 399 ? 300_000 : round;
        long[] longs = RANDOM.longs(length).map(value -> value >> round % 64).toArray();
        int[] ints = RANDOM.ints(length).toArray();
        double[] doubles = Arrays.stream(longs).mapToDouble(value -> value % 5 / (value % 3 * 1.5)).toArray();
        float[] floats = new float[length];
        for (int i = 0; i < length; i++) {
            floats[i] = Float.intBitsToFloat(ints[i]);
        }
        Arrays.sort(longs);
        Arrays.sort(ints, length / 5, length - length / 7);
        Arrays.sort(doubles);
        Arrays.sort(floats);
        return Arrays.deepHashCode(new Object[] {longs, ints, doubles, floats});
    }

    static long checksums(int round) {
        ByteBuffer buffer = ByteBuffer.allocateDirect(5 * round).put(bytes(5 * round));
        long sum = 0;
        for (Checksum checksum : new Checksum[] {new CRC32(), new CRC32C(), new Adler32()}) {
            checksum.update(round);
            checksum.update(buffer.position(round));
            sum = 31 * sum + checksum.getValue();
        }
        return sum;
    }

    static int fill(int length, int from, int to) {
        short[] array = length < 0 ? null : new short[length];
        try {
            Arrays.fill(array, from, to, (short) -to);
            return Arrays.hashCode(array);
        } catch (RuntimeException e) {
            return e.getClass().getName().hashCode();
        }
    }

    public static void main(String[] args) throws Exception {
        for (String name : new String[] {"MD5", "SHA-1", "SHA-224", "SHA-256", "SHA-384", "SHA-512", "SHA3-256"}) {
            MessageDigest digest = MessageDigest.getInstance(name);
            for (int round = 0; round < 300; round++) {
                digest.update(bytes(round + 5), round % 5, round);
            }
            System.out.println(HexFormat.of().formatHex(digest.digest()));
        }
        int[] hashes = new int[3];
        for (int round = 0; round < 400; round++) {
            hashes[0] = 31 * hashes[0] + ciphers(round) + base64(round);
            hashes[1] = 31 * hashes[1] + numbers(round);
            hashes[2] = 31 * hashes[2] + fill(round, round / 3, round / 2) + sorts(round) + (int) checksums(round);
        }
        System.out.println(Arrays.toString(hashes));
        System.out.println(fill(4, 3, 2) + " " + fill(4, -1, 2) + " " + fill(4, 2, 5) + " " + fill(-1, 0, 0));
    }
}
