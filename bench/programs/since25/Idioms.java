import static java.lang.constant.ConstantDescs.*;

import com.sun.net.httpserver.HttpServer;
import java.lang.classfile.*;
import java.lang.classfile.instruction.*;
import java.lang.constant.*;
import java.lang.reflect.*;
import java.net.*;
import java.net.http.*;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.security.*;
import java.time.*;
import java.time.format.DateTimeFormatter;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.StructuredTaskScope.*;
import java.util.concurrent.atomic.*;
import java.util.function.*;
import java.util.stream.*;
import javax.crypto.*;
import javax.crypto.spec.*;

/** Small programs in the Java of release 25, with its previews. {@link Rounds} gives the arguments. */
public final class Idioms {
    private Idioms() {}

    public static void main(String[] arguments) throws Throwable {
        Rounds.time(arguments, Idioms::run);
    }

    static long run(String name, int count) throws Exception {
        return switch (name) {
            case "patterns" -> patterns(count);
            case "guards" -> guards(count);
            case "records" -> records(count);
            case "gatherers" -> gatherers(count);
            case "sequenced" -> sequenced(count);
            case "text" -> text(count);
            case "stable-values" -> stableValues(count);
            case "reflection" -> reflection(count);
            case "class-files" -> classFiles(count);
            case "structured" -> structured(count);
            case "pipeline" -> pipeline(count);
            case "http" -> http(count);
            case "sockets" -> sockets(count);
            case "key-exchange" -> keyExchange(count);
            default -> throw new IllegalArgumentException(name);
        };
    }

    sealed interface Term {}

    record Number(long value) implements Term {}

    record Variable(String name) implements Term {}

    record Sum(Term left, Term right) implements Term {}

    record Product(Term left, Term right) implements Term {}

    record Negation(Term term) implements Term {}

    static Term randomTerm(Random random, int depth) {
        return switch (random.nextInt(depth == 0 ? 2 : 7)) {
            case 0 -> new Number(random.nextInt(4));
            case 1 -> new Variable(random.nextBoolean() ? "x" : "y");
            case 2 -> new Negation(randomTerm(random, depth - 1));
            case 3, 4 -> new Sum(randomTerm(random, depth - 1), randomTerm(random, depth - 1));
            default -> new Product(randomTerm(random, depth - 1), randomTerm(random, depth - 1));
        };
    }

    static Term derive(Term term) {
        return switch (term) {
            case Number _ -> new Number(0);
            case Variable(var name) -> new Number(name.equals("x") ? 1 : 0);
            case Sum(var left, var right) -> simplify(new Sum(derive(left), derive(right)));
            case Product(var left, var right) ->
                simplify(new Sum(simplify(new Product(derive(left), right)), simplify(new Product(left, derive(right)))));
            case Negation(var inner) -> simplify(new Negation(derive(inner)));
        };
    }

    static Term simplify(Term term) {
        return switch (term) {
            case Sum(Number(var a), Number(var b)) -> new Number(a + b);
            case Sum(Number(var a), var other) when a == 0 -> other;
            case Sum(var other, Number(var b)) when b == 0 -> other;
            case Product(Number(var a), var other) when a == 0 || a == 1 -> a == 0 ? new Number(0) : other;
            case Product(var other, Number(var b)) when b == 0 || b == 1 -> b == 0 ? new Number(0) : other;
            case Negation(Negation(var inner)) -> inner;
            default -> term;
        };
    }

    static long evaluate(Term term, long x) {
        return switch (term) {
            case Number(var value) -> value;
            case Variable(var name) -> name.equals("x") ? x : 3;
            case Sum(var left, var right) -> evaluate(left, x) + evaluate(right, x);
            case Product(var left, var right) -> evaluate(left, x) * evaluate(right, x);
            case Negation(var inner) -> -evaluate(inner, x);
        };
    }

    static long patterns(int count) {
        var random = new Random(1);
        var terms = Stream.generate(() -> randomTerm(random, 7)).limit(64).toList();
        return IntStream.range(0, count).mapToLong(i -> evaluate(derive(terms.get(i & 63)), i)).sum();
    }

    enum Suit { CLUBS, DIAMONDS, HEARTS, SPADES }

    static int weigh(Object value) {
        return switch (value) {
            case null -> 0;
            case Suit.HEARTS -> 1;
            case Suit suit -> switch (suit) {
                case CLUBS -> 2;
                case Suit other when other.ordinal() > 2 -> 3;
                case Suit _ -> 4;
            };
            case Integer number when number > 100 -> 5;
            case Integer number -> switch (number.intValue()) {
                case byte small when small < 0 -> 6;
                case int other -> other;
            };
            case String text -> switch (text) {
                case "one", "two" -> 7;
                case String other when other.isEmpty() -> 8;
                default -> text.length();
            };
            case int[] numbers -> numbers.length;
            case Collection<?> items -> items.size();
            default -> 9;
        };
    }

    static long guards(int count) {
        Object[] values = {null, Suit.HEARTS, Suit.CLUBS, Suit.SPADES, 500, -3, 17, "two", "", "three", new int[2], Set.of(1), 2.5};
        long sum = 0;
        for (int i = 0; i < count; i++) {
            sum += weigh(values[i % values.length]);
        }
        return sum;
    }

    record Place(String city, int floor) {}

    record Booking(Place place, LocalDate day, double price, List<String> guests) {}

    static long records(int count) {
        var cities = List.of("Bergen", "Cusco", "Dakar", "Kyoto", "Lund");
        Map<Booking, Long> counts = IntStream.range(0, count)
            .mapToObj(i -> new Booking(new Place(cities.get(i % 5), i % 7), LocalDate.ofEpochDay(i % 11), i % 3 * 0.5, cities.subList(0, i % 2)))
            .collect(Collectors.groupingBy(Function.identity(), Collectors.counting()));
        return counts.entrySet().stream().mapToLong(entry -> entry.getKey().toString().length() * entry.getValue()).sum();
    }

    static long gatherers(int count) {
        Gatherer<Integer, int[], Integer> changes = Gatherer.ofSequential(() -> new int[] {-1}, (last, value, downstream) -> {
            boolean isNew = last[0] != value;
            last[0] = value;
            return !isNew || downstream.push(value);
        });
        return IntStream.range(0, count).map(i -> i * i >>> 9 & 15).boxed()
            .gather(changes)
            .gather(Gatherers.windowSliding(3))
            .<Integer>mapMulti((window, sink) -> sink.accept(window.getFirst() + window.getLast()))
            .gather(Gatherers.scan(() -> 0L, (sum, value) -> sum + value))
            .gather(Gatherers.windowFixed(8))
            .gather(Gatherers.fold(() -> 0L, (sum, window) -> sum + window.getLast()))
            .findFirst().orElseThrow();
    }

    static long sequenced(int count) {
        var recent = new LinkedHashMap<Integer, String>();
        long sum = 0;
        for (int i = 0; i < count; i++) {
            recent.putFirst(i * 7 % 300, "entry");
            if (recent.size() > 200) {
                sum += recent.pollLastEntry().getKey();
            }
            sum += recent.sequencedKeySet().reversed().getFirst() + Math.clamp(i, 3, 50);
        }
        return sum;
    }

    static long text(int count) {
        long sum = 0;
        for (int i = 0; i < count; i++) {
            var when = Instant.ofEpochSecond(i * 7919L).atZone(ZoneOffset.UTC);
            String line = "id=" + i + " ratio=" + i / 7.0 + " at " + DateTimeFormatter.ISO_DATE_TIME.format(when) + " Ω".repeat(i & 1);
            String block = """
                  name: %s
                    size: %5d
                """.formatted(line, i).stripIndent();
            sum += block.lines().map(String::strip).mapToInt(String::hashCode).sum()
                + HexFormat.of().formatHex(line.getBytes(StandardCharsets.UTF_8)).indexOf("3d", 8, 40);
        }
        return sum;
    }

    static final Supplier<Place> HOME = StableValue.supplier(() -> new Place("Lund", 3));
    static final List<Long> SQUARES = StableValue.list(64, i -> (long) i * i);
    static final Map<Suit, Integer> RANKS = StableValue.map(EnumSet.allOf(Suit.class), Suit::ordinal);
    static final StableValue<int[]> TABLE = StableValue.of();

    static long stableValues(int count) {
        long sum = 0;
        for (int i = 0; i < count; i++) {
            sum += HOME.get().floor() + SQUARES.get(i & 63) + RANKS.get(Suit.SPADES) + TABLE.orElseSet(() -> new int[] {1, 2})[i & 1];
        }
        return sum;
    }

    static long reflection(int count) throws ReflectiveOperationException {
        RecordComponent[] components = Place.class.getRecordComponents();
        Constructor<Place> constructor = Place.class.getDeclaredConstructor(String.class, int.class);
        Field[] fields = Place.class.getDeclaredFields();
        long sum = 0;
        for (int i = 0; i < count; i++) {
            Place place = constructor.newInstance("Kyoto", i);
            sum += components[i & 1].getAccessor().invoke(place).hashCode() + fields[i & 1].get(place).hashCode();
        }
        return sum;
    }

    /** Rewrites the library's classes so that each method first calls a tracer. */
    static long classFiles(int count) throws java.io.IOException {
        List<Path> paths;
        try (var files = Files.list(FileSystems.getFileSystem(URI.create("jrt:/")).getPath("/modules/java.base/java/util"))) {
            paths = files.filter(Files::isRegularFile).filter(path -> path.toString().endsWith(".class")).sorted().toList();
        }
        CodeTransform tracing = (code, element) -> {
            if (element instanceof InvokeInstruction call) {
                code.ldc(call.name().stringValue()).invokestatic(ClassDesc.of("Tracer"), "call", MethodTypeDesc.of(CD_void, CD_String));
            }
            code.with(element);
        };
        long sum = 0;
        for (int i = 0; i < count; i++) {
            ClassModel model = ClassFile.of().parse(Files.readAllBytes(paths.get(i % paths.size())));
            sum += ClassFile.of().transformClass(model, ClassTransform.transformingMethodBodies(tracing)).length;
        }
        return sum;
    }

    static final ScopedValue<Integer> TENANT = ScopedValue.newInstance();

    static long fanOut(int from, int to) throws InterruptedException {
        if (to - from == 1) {
            return (long) from * TENANT.get();
        }
        try (var scope = StructuredTaskScope.open(Joiner.<Long>allSuccessfulOrThrow())) {
            int step = Math.ceilDiv(to - from, 8);
            for (int start = from; start < to; start += step) {
                int first = start;
                scope.fork(() -> fanOut(first, Math.min(first + step, to)));
            }
            return scope.join().mapToLong(Subtask::get).sum();
        }
    }

    static long structured(int count) throws InterruptedException {
        return ScopedValue.where(TENANT, 3).call(() -> fanOut(0, count));
    }

    /** Fifty stages that pass numbers through short queues. */
    static long pipeline(int count) throws Exception {
        var queues = Stream.generate(() -> new LinkedBlockingQueue<Long>(4)).limit(51).toList();
        try (var executor = Executors.newVirtualThreadPerTaskExecutor()) {
            for (var pair : queues.stream().gather(Gatherers.windowSliding(2)).toList()) {
                executor.submit(() -> {
                    for (int i = 0; i < count; i++) {
                        pair.getLast().put(pair.getFirst().take() * 3 % 1000);
                    }
                    return null;
                });
            }
            executor.submit(() -> {
                for (long i = 0; i < count; i++) {
                    queues.getFirst().put(i);
                }
                return null;
            });
            long sum = 0;
            for (int i = 0; i < count; i++) {
                sum += queues.getLast().take();
            }
            return sum;
        }
    }

    static long http(int count) throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        var server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 100);
        server.createContext("/", exchange -> {
            try (exchange) {
                byte[] reply = (exchange.getRequestURI().getQuery() + exchange.getRequestBody().readAllBytes().length).getBytes(StandardCharsets.UTF_8);
                exchange.sendResponseHeaders(200, reply.length);
                exchange.getResponseBody().write(reply);
            }
        });
        try (var executor = Executors.newVirtualThreadPerTaskExecutor();
            var client = HttpClient.newBuilder().proxy(HttpClient.Builder.NO_PROXY).version(HttpClient.Version.HTTP_1_1).executor(executor).build()) {
            server.setExecutor(executor);
            server.start();
            String base = "http://127.0.0.1:" + server.getAddress().getPort() + "/?n=";
            return IntStream.range(0, count).boxed().gather(Gatherers.mapConcurrent(16, i -> {
                var request = HttpRequest.newBuilder(URI.create(base + i)).POST(HttpRequest.BodyPublishers.ofString("x".repeat(i % 500)));
                return client.sendAsync(request.build(), HttpResponse.BodyHandlers.ofString()).join().body();
            })).mapToLong(String::hashCode).sum();
        } finally {
            server.stop(0);
        }
    }

    /** Fifty clients, each answered by a thread of its own. */
    static long sockets(int count) throws Exception {
        var sum = new LongAdder();
        try (var server = new ServerSocket(0, 100, InetAddress.getLoopbackAddress()); var scope = StructuredTaskScope.open()) {
            for (int i = 0; i < 50; i++) {
                scope.fork(() -> {
                    try (var socket = server.accept()) {
                        return socket.getInputStream().transferTo(socket.getOutputStream());
                    }
                });
                scope.fork(() -> {
                    try (var socket = new Socket(server.getInetAddress(), server.getLocalPort())) {
                        for (int message = 0; message < count / 50; message++) {
                            socket.getOutputStream().write(message);
                            sum.add(socket.getInputStream().read());
                        }
                        return null;
                    }
                });
            }
            scope.join();
        }
        return sum.sum();
    }

    static long keyExchange(int count) throws GeneralSecurityException {
        long sum = 0;
        for (int i = 0; i < count; i++) {
            KeyPair keys = KeyPairGenerator.getInstance("ML-KEM").generateKeyPair();
            KEM.Encapsulated sent = KEM.getInstance("ML-KEM").newEncapsulator(keys.getPublic()).encapsulate();
            SecretKey received = KEM.getInstance("ML-KEM").newDecapsulator(keys.getPrivate()).decapsulate(sent.encapsulation());
            byte[] message = new byte[4096];
            for (int mode : new int[] {Cipher.ENCRYPT_MODE, Cipher.DECRYPT_MODE}) {
                var derivation = HKDFParameterSpec.ofExtract().addIKM(mode == Cipher.ENCRYPT_MODE ? sent.key() : received).thenExpand(null, 32);
                Cipher cipher = Cipher.getInstance("ChaCha20-Poly1305");
                cipher.init(mode, KDF.getInstance("HKDF-SHA256").deriveKey("ChaCha20", derivation), new IvParameterSpec(new byte[12]));
                message = cipher.doFinal(message);
            }
            sum += Arrays.hashCode(message);
        }
        return sum;
    }
}
