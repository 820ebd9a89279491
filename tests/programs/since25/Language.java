import static java.lang.constant.ConstantDescs.CD_int;
import static support.Check.all;
import static support.Check.hot;
import static support.Check.once;
import static support.Check.thrown;

import com.sun.net.httpserver.HttpServer;
import java.lang.classfile.ClassFile;
import java.lang.constant.ClassDesc;
import java.lang.constant.MethodTypeDesc;
import java.lang.invoke.MethodHandles;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.StructuredTaskScope;
import java.util.concurrent.StructuredTaskScope.Joiner;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import java.util.stream.Gatherers;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** What Java gained up to release 25, previews included. */
public class Language {
    static final ScopedValue<String> USER = ScopedValue.newInstance();
    static final ScopedValue<Integer> DEPTH = ScopedValue.newInstance();
    static final StableValue<String> LATE = StableValue.of();
    static final List<Integer> SQUARES = StableValue.list(8, i -> i * i);
    static final Supplier<Integer> CIRCULAR = StableValue.supplier(() -> Language.CIRCULAR.get() + 1);

    sealed interface Tree {}

    record Leaf(double weight) implements Tree {}

    record Fork(Tree left, Tree right) implements Tree {}

    record Broken(int part) implements Tree {
        @Override
        public int part() {
            throw new UnsupportedOperationException("no part");
        }
    }

    enum Season implements Tree { SPRING, AUTUMN }

    abstract static class Shown {
        final String shown = toString();
    }

    static final class Early extends Shown {
        final int number;

        Early(String text) {
            number = Integer.parseInt(text);
            super();
        }

        @Override
        public String toString() {
            return "early " + number;
        }
    }

    static String describe(Tree tree) {
        return switch (tree) {
            case Leaf(int whole) -> "whole " + whole;
            case Leaf(float single) when single < 0 -> "negative " + single;
            case Leaf _ -> "leaf";
            case Fork(Leaf left, Leaf right) when left.equals(right) -> "twins";
            case Fork(var left, var right) -> describe(left) + " & " + describe(right);
            case Broken(int part) -> "part " + part;
            case Season.SPRING -> "spring";
            case Season _ -> "later";
        };
    }

    static void patterns() {
        hot(() -> Stream.of(new Leaf(2), new Leaf(-0.5), new Leaf(0.1), new Fork(new Leaf(Double.NaN), new Leaf(Double.NaN)),
            new Fork(Season.SPRING, Season.AUTUMN)).map(Language::describe).toList());
        hot(() -> describe(new Broken(1)));
        hot(() -> describe(new Fork(null, Season.SPRING)));
        hot(() -> all(new Early("7").shown, thrown(() -> new Early("x")), new Fork(new Leaf(-0.0), null)));
    }

    static int bindUntilOverflow(int depth) {
        return ScopedValue.where(DEPTH, depth).call(() -> DEPTH.get() + bindUntilOverflow(depth + 1));
    }

    static void scopedValues() throws InterruptedException {
        hot(USER::get);
        hot(() -> ScopedValue.where(USER, "outer").call(
            () -> all(USER.get(), ScopedValue.where(USER, "inner").where(DEPTH, 2).call(USER::get), USER.get(), DEPTH.isBound())));
        once(() -> ScopedValue.where(DEPTH, -1).call(() -> all(thrown(() -> bindUntilOverflow(0)), DEPTH.get())));
        AtomicInteger confused = new AtomicInteger();
        try (var executor = Executors.newVirtualThreadPerTaskExecutor()) {
            IntStream.range(0, 50).forEach(own -> executor.execute(() -> ScopedValue.where(DEPTH, own).run(() -> {
                for (int i = 0; i < 200; i++) {
                    confused.addAndGet(DEPTH.get() == own ? 0 : 1);
                    Thread.yield();
                }
            })));
        }
        once(confused::get);
    }

    static Object sleepForever() throws InterruptedException {
        Thread.sleep(Duration.ofDays(1));
        return null;
    }

    static void structuredConcurrency() {
        hot(() -> ScopedValue.where(USER, "parent").call(() -> {
            try (var scope = StructuredTaskScope.open(Joiner.<String>allSuccessfulOrThrow())) {
                IntStream.range(0, 3).forEach(i -> scope.fork(() -> USER.get() + i));
                return scope.join().map(Supplier::get).toList();
            }
        }));
        hot(() -> {
            try (var scope = StructuredTaskScope.open()) {
                scope.fork(Language::sleepForever);
                scope.fork(() -> Integer.parseInt("none"));
                return scope.join();
            }
        });
        once(() -> {
            try (var scope = StructuredTaskScope.open(Joiner.awaitAll(), it -> it.withTimeout(Duration.ofMillis(5)))) {
                scope.fork(Language::sleepForever);
                return scope.join();
            }
        });
        once(() -> ScopedValue.where(USER, "careless").call(StructuredTaskScope::open));
    }

    static void library() throws Exception {
        AtomicInteger calls = new AtomicInteger();
        hot(() -> all(calls.incrementAndGet() == 250 && LATE.trySet("set"), LATE.orElse("unset"), SQUARES.get(5)));
        hot(CIRCULAR::get);
        hot(() -> IntStream.range(0, 9).boxed().gather(Gatherers.mapConcurrent(3, SQUARES::indexOf))
            .gather(Gatherers.windowSliding(2)).limit(5).toList());

        byte[] bytes = ClassFile.of().build(ClassDesc.of("Made"), made -> made.withMethodBody("abs",
            MethodTypeDesc.of(CD_int, CD_int), ClassFile.ACC_STATIC,
            code -> code.iload(0).iconst_0().ifThen(java.lang.classfile.Opcode.IF_ICMPLT, block -> block.iload(0).ineg().istore(0))
                .iload(0).ireturn()));
        var abs = MethodHandles.lookup().defineClass(bytes).getDeclaredMethod("abs", int.class);
        hot(() -> all(abs.invoke(null, -4), abs.invoke(null, 5)));
    }

    static void http() throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 50, "/", exchange -> {
            try (exchange) {
                exchange.sendResponseHeaders(Thread.currentThread().isVirtual() ? 200 : 500, 0);
                exchange.getRequestBody().transferTo(exchange.getResponseBody());
            }
        });
        try (var executor = Executors.newVirtualThreadPerTaskExecutor();
            var client = HttpClient.newBuilder().proxy(HttpClient.Builder.NO_PROXY).executor(executor).build()) {
            server.setExecutor(executor);
            server.start();
            URI address = URI.create("http://127.0.0.1:" + server.getAddress().getPort());
            once(() -> IntStream.range(0, 12).boxed().gather(Gatherers.mapConcurrent(4, i -> {
                var request = HttpRequest.newBuilder(address).POST(HttpRequest.BodyPublishers.ofString("é".repeat(i * i))).build();
                var response = client.sendAsync(request, HttpResponse.BodyHandlers.ofString()).join();
                return response.statusCode() + " " + response.body().length();
            })).toList());
        } finally {
            server.stop(0);
        }
    }

    void main() throws Exception {
        patterns();
        scopedValues();
        structuredConcurrency();
        library();
        http();
    }
}
