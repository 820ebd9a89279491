import java.io.*;
import java.lang.invoke.*;
import java.lang.management.ManagementFactory;
import java.lang.reflect.*;
import java.math.*;
import java.nio.*;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.time.LocalDate;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.*;
import java.util.function.*;
import java.util.regex.*;
import java.util.stream.*;
import java.util.zip.*;
import javax.crypto.*;
import javax.crypto.spec.*;

/**
 * Microbenchmarks of the library and the language. A round is one call of a benchmark, and gives a checksum.
 *
 * <p>{@code Micro NAME ROUNDS} prints the rounds' checksum. {@code Micro --best MILLISECONDS [NAME...]} runs each
 * benchmark for that much of the thread's CPU time, and prints its fastest round in microseconds and its checksum.
 */
public final class Micro {
    private Micro() {}

    interface Round {
        long run() throws Throwable;
    }

    interface Step {
        long at(int i) throws Throwable;
    }

    record Point(int x, int y) {}

    enum Colour { RED, GREEN, BLUE, BLACK }

    interface Figure {
        int area();
    }

    record Square(int side) implements Figure {
        @Override
        public int area() {
            return side * side;
        }
    }

    record Strip(int length) implements Figure {
        @Override
        public int area() {
            return length;
        }
    }

    record Wedge(int side) implements Figure {
        @Override
        public int area() {
            return side * side / 2;
        }
    }

    record Blank() implements Figure {
        @Override
        public int area() {
            return 0;
        }
    }

    static final class Counter implements Cloneable {
        int count;

        int add(int amount) {
            return count += amount;
        }

        synchronized int addLocked(int amount) {
            return count += amount;
        }

        Counter copy() throws CloneNotSupportedException {
            return (Counter) clone();
        }
    }

    private static final int N = 4096;
    private static final Map<String, Round> ALL = new LinkedHashMap<>();
    private static final int[] INTS = new Random(1).ints(N, 0, 1_000_000).toArray();
    private static final double[] DOUBLES = new Random(2).doubles(N).toArray();
    private static final String[] WORDS = Arrays.stream(INTS).mapToObj(i -> "w" + Integer.toString(i, 36)).toArray(String[]::new);
    private static final String TEXT = String.join(" ", WORDS);
    private static final byte[] BYTES = TEXT.getBytes(StandardCharsets.UTF_8);
    private static final List<Integer> BOXES = Arrays.stream(INTS).boxed().collect(Collectors.toList());
    private static final MethodHandle ADD;
    private static final VarHandle COUNT;
    private static final VarHandle LONGS = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);

    static {
        try {
            ADD = MethodHandles.lookup().findVirtual(Counter.class, "add", MethodType.methodType(int.class, int.class));
            COUNT = MethodHandles.lookup().findVarHandle(Counter.class, "count", int.class);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    private static void round(String name, Round round) {
        ALL.put(name, round);
    }

    /** A round of small steps, each reached through a call that cannot be inlined. */
    private static void steps(String name, Step step) {
        round(name, () -> {
            long sum = 0;
            for (int i = 0; i < N; i++) {
                sum += step.at(i);
            }
            return sum;
        });
    }

    private static long fill(Map<Integer, Integer> map) {
        long sum = 0;
        for (int value : INTS) {
            map.put(value, value);
        }
        for (int value : INTS) {
            sum += map.get(value);
        }
        for (Map.Entry<Integer, Integer> entry : map.entrySet()) {
            sum += entry.getKey();
        }
        return sum;
    }

    private static long drain(Queue<Integer> queue) {
        long sum = 0;
        BOXES.forEach(queue::add);
        while (!queue.isEmpty()) {
            sum = sum * 3 + queue.remove();
        }
        return sum;
    }

    private static void collections() {
        round("hash-map", () -> fill(new HashMap<>()));
        round("linked-hash-map", () -> fill(new LinkedHashMap<>()));
        round("tree-map", () -> fill(new TreeMap<>()));
        round("concurrent-map", () -> fill(new ConcurrentHashMap<>()));
        round("array-deque", () -> drain(new ArrayDeque<>()));
        round("linked-list", () -> drain(new LinkedList<>()));
        round("priority-queue", () -> drain(new PriorityQueue<>()));
        round("blocking-queue", () -> drain(new LinkedBlockingQueue<>()));
        round("list-iteration", () -> {
            long sum = 0;
            for (int value : BOXES) {
                sum += value;
            }
            return sum;
        });
        round("list-sort", () -> {
            List<String> words = new ArrayList<>(Arrays.asList(WORDS));
            Collections.sort(words);
            return words.get(7).hashCode();
        });
        round("array-sort", () -> {
            int[] copy = INTS.clone();
            Arrays.sort(copy);
            return copy[7];
        });
        round("record-set", () -> {
            Set<Point> points = new HashSet<>();
            for (int value : INTS) {
                points.add(new Point(value % 64, value % 47));
            }
            return points.size();
        });
        round("identity-map", () -> {
            Map<Object, Object> map = new IdentityHashMap<>();
            for (int i = 0; i < N; i++) {
                map.put(new Object(), map);
            }
            return map.size();
        });
        round("bit-set", () -> {
            BitSet bits = new BitSet();
            Arrays.stream(INTS).forEach(bits::set);
            return bits.cardinality() + bits.stream().sum();
        });
        List<String> few = List.of(WORDS).subList(0, 9);
        steps("to-array", i -> new ArrayList<>(few).toArray(new String[0]).length);
        steps("enum-map", i -> new EnumMap<>(Map.of(Colour.values()[i & 3], i)).size());
        steps("optional", i -> Optional.of(WORDS[i]).map(String::length).filter(length -> length > 4).orElse(0));
    }

    private static void strings() {
        steps("concatenate", i -> (WORDS[i] + ":" + i + '/' + WORDS[N - 1 - i]).length());
        steps("string-builder", i -> new StringBuilder().append(WORDS[i]).append(':').append(i).append(WORDS[7]).toString().length());
        steps("substring", i -> TEXT.substring(i, i + 12).hashCode());
        steps("string-equals", i -> WORDS[i].equals(WORDS[i & ~1]) ? 1 : 0);
        steps("string-compare", i -> WORDS[i].compareTo(WORDS[i / 2]));
        steps("index-of", i -> TEXT.indexOf('z', i) + TEXT.indexOf("w1", i));
        steps("starts-with", i -> TEXT.startsWith("w1", i) ? 1 : 0);
        steps("upper-case", i -> WORDS[i].toUpperCase(Locale.ROOT).charAt(1));
        steps("parse-int", i -> Integer.parseInt(Integer.toString(INTS[i])));
        steps("parse-double", i -> (long) (1e6 * Double.parseDouble(Double.toString(DOUBLES[i]))));
        steps("format", i -> String.format(Locale.ROOT, "%s=%5d", WORDS[i], i).length());
        steps("intern", i -> new String(WORDS[i]).intern().length());
        steps("string-switch", i -> switch (WORDS[i].substring(0, 2)) {
            case "w1" -> 1;
            case "w2", "wa" -> 2;
            default -> 0;
        });
        round("char-at", () -> {
            long spaces = 0;
            for (int i = 0; i < TEXT.length(); i++) {
                spaces += Character.isLetter(TEXT.charAt(i)) ? 0 : 1;
            }
            return spaces;
        });
        round("append-chars", () -> {
            StringBuilder builder = new StringBuilder();
            for (char letter : TEXT.toCharArray()) {
                builder.append(letter);
            }
            return builder.length();
        });
        round("split", () -> TEXT.split(" ").length);
        round("replace", () -> TEXT.replace("w1", "one").length());
        String accented = TEXT.replace('a', '\u0101');
        round("utf-8", () -> new String(accented.getBytes(StandardCharsets.UTF_8), StandardCharsets.UTF_8).length());
        round("wide-search", () -> accented.indexOf("w1234567") + TEXT.compareTo(TEXT + '\u0101'));
        steps("contains", i -> WORDS[i].contains("1a") ? 1 : WORDS[i].indexOf('z'));
        steps("char-array", i -> new String(WORDS[i].toCharArray()).length());
        round("read-lines", () -> new BufferedReader(new InputStreamReader(new ByteArrayInputStream(BYTES), StandardCharsets.UTF_8)).readLine().length());
        round("base-64", () -> Base64.getDecoder().decode(Base64.getEncoder().encode(BYTES)).length);
        Pattern pattern = Pattern.compile("\\b(w[0-9]+)([a-f]\\w*)");
        round("regex-find", () -> pattern.matcher(TEXT).results().count());
        steps("regex-match", i -> pattern.matcher(WORDS[i]).matches() ? 1 : 0);
    }

    private static void streams() {
        round("int-stream", () -> Arrays.stream(INTS).filter(i -> i % 3 == 0).mapToLong(i -> i * 2L).sum());
        round("boxed-stream", () -> BOXES.stream().map(i -> i + 1).filter(i -> i % 2 == 0).reduce(0, Integer::sum));
        round("group-by", () -> Arrays.stream(WORDS).collect(Collectors.groupingBy(word -> word.charAt(1), Collectors.counting())).size());
        round("flat-map", () -> BOXES.stream().flatMap(i -> Stream.of(i, i + 1)).distinct().count());
        round("sorted-join", () -> Arrays.stream(WORDS).sorted(Comparator.comparing(String::length)).collect(Collectors.joining()).hashCode());
    }

    private static long fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    private static void numbers() {
        round("fibonacci", () -> fibonacci(22));
        round("int-sum", () -> {
            int sum = 0;
            for (int value : INTS) {
                sum += value * value;
            }
            return sum;
        });
        double[] scaled = new double[N];
        round("scale-doubles", () -> {
            for (int i = 0; i < N; i++) {
                scaled[i] = DOUBLES[i] * 3 + 1;
            }
            return (long) (scaled[9] * 1e6);
        });
        double[][] matrix = new double[64][];
        Arrays.setAll(matrix, row -> Arrays.copyOfRange(DOUBLES, row * 64, row * 64 + 64));
        round("matrix-product", () -> {
            double[][] product = new double[64][64];
            for (int i = 0; i < 64; i++) {
                for (int j = 0; j < 64; j++) {
                    for (int k = 0; k < 64; k++) {
                        product[i][j] += matrix[i][k] * matrix[k][j];
                    }
                }
            }
            return (long) (product[5][7] * 1e6);
        });
        round("edit-distance", () -> {
            int[] above = IntStream.rangeClosed(0, 200).toArray();
            for (int i = 1; i <= 200; i++) {
                int[] row = new int[201];
                row[0] = i;
                for (int j = 1; j <= 200; j++) {
                    int change = above[j - 1] + (BYTES[i] == BYTES[500 + j] ? 0 : 1);
                    row[j] = Math.min(change, Math.min(above[j], row[j - 1]) + 1);
                }
                above = row;
            }
            return above[200];
        });
        round("long-loop", () -> {
            long state = 1;
            for (long i = 0; i < 20_000; i++) {
                state = (state * 6364136223846793005L + i) % 1_000_000_007L;
            }
            return state;
        });
        steps("divide", i -> INTS[i] / (i + 1) + (long) INTS[i] * i % (i + 3));
        steps("exact-arithmetic", i -> Math.addExact(Math.multiplyExact((long) INTS[i], i), Math.floorMod(-i, 7)));
        steps("round", i -> Math.round(DOUBLES[i] * i) + (long) Math.floor(DOUBLES[i] * 99) + (int) Math.fma(DOUBLES[i], 9, 1));
        steps("sine", i -> (long) (1e6 * (Math.sin(DOUBLES[i] * 9) + Math.cos(DOUBLES[i]))));
        steps("logarithm", i -> (long) (1e6 * (Math.log(DOUBLES[i]) + Math.exp(DOUBLES[i]))));
        steps("power", i -> (long) (1e6 * (Math.pow(DOUBLES[i], 1.7) + Math.pow(DOUBLES[i], 2))));
        BigInteger big = new BigInteger(1, Arrays.copyOf(BYTES, 128)).setBit(0);
        round("modular-power", () -> BigInteger.TEN.modPow(big.shiftRight(3), big).longValue());
        steps("big-multiply", i -> big.multiply(big.shiftRight(i & 63)).intValue());
        round("big-product", () -> big.pow(20).toString().length());
        steps("big-decimal", i -> BigDecimal.valueOf(INTS[i], 2).multiply(BigDecimal.valueOf(i)).divide(BigDecimal.valueOf(7), RoundingMode.HALF_UP).longValue());
        steps("dates", i -> LocalDate.ofEpochDay(i).plusMonths(5).getDayOfYear());
    }

    private static void arrayLoops() {
        int[] ints = new int[N];
        long[] longs = new Random(3).longs(N).toArray();
        double[] doubles = new double[N];
        byte[] bytes = new byte[BYTES.length];
        round("int-clamp", () -> {
            for (int i = 0; i < N; i++) {
                ints[i] = INTS[i] > 500_000 ? 500_000 : INTS[i];
            }
            return ints[9];
        });
        round("count-down", () -> {
            for (int i = N - 1; i >= 0; i--) {
                ints[i] = INTS[i] * 3 + i;
            }
            return ints[9];
        });
        round("byte-mix", () -> {
            for (int i = 0; i < bytes.length; i++) {
                bytes[i] = (byte) (BYTES[i] * 3 + (BYTES[i] >> 1));
            }
            return bytes[9];
        });
        round("bit-count", () -> {
            int count = 0;
            for (long value : longs) {
                count += Long.bitCount(value);
            }
            return count;
        });
        round("stencil", () -> {
            for (int i = 1; i < N - 1; i++) {
                doubles[i] = Math.fma(DOUBLES[i - 1] + DOUBLES[i + 1], 0.25, Math.sqrt(DOUBLES[i]));
            }
            return (long) (doubles[9] * 1e6);
        });
        round("linear-search", () -> {
            int index = 0;
            while (index < N && INTS[index] != -1) {
                index++;
            }
            return index;
        });
        round("sieve", () -> {
            boolean[] isComposite = new boolean[50_000];
            for (int i = 2; i < isComposite.length; i++) {
                for (int j = 2 * i; !isComposite[i] && j < isComposite.length; j += i) {
                    isComposite[j] = true;
                }
            }
            return isComposite[49_999] ? 0 : 1;
        });
    }

    private static int failAt(int depth, RuntimeException ready) {
        if (depth == 0) {
            throw ready == null ? new IllegalStateException() : ready;
        }
        return failAt(depth - 1, ready) + 1;
    }

    private static int caught(RuntimeException ready) {
        try {
            return failAt(5, ready);
        } catch (IllegalStateException e) {
            return 1;
        }
    }

    private static void language() throws ReflectiveOperationException {
        Figure[] figures = {new Square(3), new Strip(4), new Wedge(5), new Blank()};
        Object[] mixed = {"text", 1, figures[0], new ArrayList<Object>(), new int[1], 2.0, figures[3], Colour.RED};
        Counter counter = new Counter();
        steps("megamorphic-call", i -> figures[i & 3].area());
        steps("type-tests", i -> mixed[i & 7] instanceof Figure ? 1 : mixed[i & 7] instanceof Comparable ? 2 : 0);
        steps("class-queries", i -> {
            Class<?> type = mixed[i & 7].getClass();
            return (type.isPrimitive() || type.isInterface() || type.isArray() ? 1 : 0) + (type.getModifiers() & 1) + (type.getSuperclass() == Object.class ? 1 : 0);
        });
        steps("object-hash", i -> mixed[4].hashCode() == mixed[i & 7].hashCode() ? 1 : 0);
        steps("clone", i -> counter.copy().count * 0L + i);
        steps("small-matrix", i -> new int[3][i & 3].length);
        steps("compose-lambdas", i -> ((IntUnaryOperator) x -> x + i).andThen(x -> x * 3).applyAsInt(i));
        steps("throw-new", i -> caught(null));
        RuntimeException ready = new IllegalStateException();
        steps("throw-ready", i -> caught(ready));
        steps("implicit-exception", i -> {
            try {
                return INTS[i * 2];
            } catch (ArrayIndexOutOfBoundsException e) {
                return 1;
            }
        });
        IntUnaryOperator share = divisor -> 7 / divisor;
        steps("caught-by-caller", i -> {
            try {
                return share.applyAsInt(i & 1);
            } catch (ArithmeticException e) {
                return 1;
            }
        });
        Method add = Counter.class.getDeclaredMethod("add", int.class);
        Field count = Counter.class.getDeclaredField("count");
        Constructor<Counter> constructor = Counter.class.getDeclaredConstructor();
        MethodHandle[] handles = {ADD};
        steps("reflect-call", i -> (Integer) add.invoke(new Counter(), i));
        steps("reflect-field", i -> count.getInt(counter) * 0L + i);
        steps("reflect-new", i -> constructor.newInstance().add(i));
        steps("reflect-array", i -> (Integer) Array.get(INTS, i) + Array.getLength(mixed));
        steps("constant-handle", i -> (int) ADD.invokeExact(new Counter(), i));
        steps("variable-handle", i -> (int) handles[0].invokeExact(new Counter(), i));
        Figure proxy = (Figure) Proxy.newProxyInstance(Micro.class.getClassLoader(), new Class<?>[] {Figure.class}, (self, method, arguments) -> 3);
        steps("proxy", i -> proxy.area());
    }

    /** Runs the work in this thread and in a new one, and tells it which. */
    private static long inTwoThreads(Step work) throws Throwable {
        FutureTask<Long> other = new FutureTask<>(() -> {
            try {
                return work.at(1);
            } catch (Throwable e) {
                throw new AssertionError(e);
            }
        });
        new Thread(other).start();
        return work.at(0) + other.get();
    }

    private static void contention() {
        Counter counter = new Counter();
        round("contended-monitor", () -> inTwoThreads(side -> {
            for (int i = 0; i < 100_000; i++) {
                counter.addLocked(0);
            }
            return side;
        }));
        round("wait-notify", () -> inTwoThreads(side -> {
            for (int i = 0; i < 200; i++) {
                synchronized (counter) {
                    while (counter.count != side) {
                        counter.wait();
                    }
                    counter.count = 1 - side;
                    counter.notify();
                }
            }
            return side;
        }));
        BlockingQueue<Integer> queue = new ArrayBlockingQueue<>(16);
        round("hand-over", () -> inTwoThreads(side -> {
            long sum = 0;
            for (int i = 0; i < 2000; i++) {
                sum += side == 0 ? queue.take() : queue.offer(i, 1, TimeUnit.MINUTES) ? 1 : 0;
            }
            return sum;
        }));
    }

    private static void threads() {
        Counter counter = new Counter();
        Lock lock = new ReentrantLock();
        AtomicLong atomic = new AtomicLong();
        LongAdder adder = new LongAdder();
        ThreadLocal<String> local = ThreadLocal.withInitial(() -> "local");
        steps("synchronized", i -> counter.addLocked(0));
        steps("reentrant-lock", i -> {
            lock.lock();
            try {
                return counter.add(0);
            } finally {
                lock.unlock();
            }
        });
        steps("atomic-long", i -> atomic.incrementAndGet() % N);
        steps("long-adder", i -> {
            adder.increment();
            return 1;
        });
        steps("var-handle", i -> COUNT.compareAndSet(counter, 0, 0) ? (int) COUNT.getAcquire(counter) + 1 : 0);
        steps("thread-local", i -> local.get().length());
        steps("clock", i -> System.nanoTime() != 0 && System.currentTimeMillis() != 0 ? 1 : 0);
    }

    private static long rewrite(ByteBuffer buffer) {
        long sum = 0;
        buffer.clear();
        for (int value : INTS) {
            buffer.putInt(value);
        }
        for (buffer.flip(); buffer.hasRemaining();) {
            sum += buffer.getShort() + buffer.get() + buffer.get();
        }
        return sum;
    }

    private static void bytes() throws Exception {
        ByteBuffer heap = ByteBuffer.allocate(4 * N);
        ByteBuffer direct = ByteBuffer.allocateDirect(4 * N);
        round("heap-buffer", () -> rewrite(heap));
        round("direct-buffer", () -> rewrite(direct));
        steps("bulk-buffer", i -> direct.clear().put(BYTES, i, 24).position());
        steps("byte-view", i -> (long) LONGS.get(BYTES, i));
        steps("array-copy", i -> Arrays.copyOfRange(INTS, i / 2, i / 2 + (i & 15)).length);
        round("array-compare", () -> Arrays.mismatch(BYTES, BYTES.clone()) + Arrays.hashCode(INTS));
        round("data-stream", () -> {
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            DataOutputStream out = new DataOutputStream(bytes);
            for (String word : WORDS) {
                out.writeUTF(word);
                out.writeInt(word.length());
            }
            return bytes.size();
        });
        Deflater deflater = new Deflater();
        steps("jni-call", i -> deflater.getAdler());
        for (Checksum checksum : List.of(new CRC32(), new CRC32C(), new Adler32())) {
            round(checksum.getClass().getSimpleName().toLowerCase(Locale.ROOT), () -> {
                checksum.reset();
                checksum.update(BYTES);
                return checksum.getValue();
            });
        }
        for (String name : List.of("md5", "sha-1", "sha-256", "sha-512")) {
            MessageDigest digest = MessageDigest.getInstance(name);
            round(name, () -> Arrays.hashCode(digest.digest(BYTES)));
        }
        SecretKey key = new SecretKeySpec(BYTES, 0, 16, "AES");
        for (String mode : List.of("gcm", "ctr", "cbc")) {
            round("aes-" + mode, () -> {
                Cipher cipher = Cipher.getInstance("AES/" + mode.toUpperCase(Locale.ROOT) + "/NoPadding");
                cipher.init(Cipher.ENCRYPT_MODE, key, mode.equals("gcm") ? new GCMParameterSpec(128, BYTES, 0, 12) : new IvParameterSpec(BYTES, 0, 16));
                return cipher.doFinal(BYTES, 0, 16_384)[9_999];
            });
        }
        byte[] plain = new byte[16_384];
        round("aes-decrypt", () -> {
            Cipher cipher = Cipher.getInstance("AES/CBC/NoPadding");
            cipher.init(Cipher.DECRYPT_MODE, key, new IvParameterSpec(BYTES, 0, 16));
            return cipher.doFinal(BYTES, 0, plain.length, plain) + plain[9_999];
        });
        round("chacha-poly", () -> {
            Cipher cipher = Cipher.getInstance("ChaCha20-Poly1305");
            cipher.init(Cipher.ENCRYPT_MODE, new SecretKeySpec(BYTES, 0, 32, "ChaCha20"), new IvParameterSpec(BYTES, 0, 12));
            return cipher.doFinal(BYTES, 0, 16_384)[16_390];
        });
    }

    private static void printBest(String name, long milliseconds) throws Throwable {
        LongSupplier clock = ManagementFactory.getThreadMXBean()::getCurrentThreadCpuTime;
        Round round = ALL.get(name);
        long checksum = round.run();
        long best = Long.MAX_VALUE;
        for (long end = clock.getAsLong() + milliseconds * 1_000_000; clock.getAsLong() < end;) {
            long start = System.nanoTime();
            round.run();
            best = Math.min(best, System.nanoTime() - start);
        }
        System.out.println(name + " " + best / 1e3 + " " + checksum);
    }

    public static void main(String[] args) throws Throwable {
        collections();
        strings();
        streams();
        numbers();
        arrayLoops();
        language();
        threads();
        contention();
        bytes();
        if (args[0].equals("--best")) {
            for (String name : args.length > 2 ? List.of(args).subList(2, args.length) : ALL.keySet()) {
                printBest(name, Long.parseLong(args[1]));
            }
            return;
        }
        long checksum = 0;
        for (int left = Integer.parseInt(args[1]); left > 0; left--) {
            checksum = checksum * 31 + ALL.get(args[0]).run();
        }
        System.out.println(checksum);
    }
}
