import static support.Check.all;
import static support.Check.hot;
import static support.Check.once;
import static support.Check.onceRun;

import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import jdk.internal.vm.Continuation;
import jdk.internal.vm.ContinuationScope;

/** Continuations on their own: frames that survive collections, new threads and the loss of their compiled code. */
public class Continuations {
    static final ContinuationScope OUTER = new ContinuationScope("outer");
    static final ContinuationScope INNER = new ContinuationScope("inner");
    static Shape shape = new Shape();
    static long total;

    static class Shape {
        int sides() {
            return 1;
        }
    }

    /** Loaded by name, so that nothing loads it early. */
    public static class Square extends Shape {
        @Override
        int sides() {
            return 4;
        }
    }

    static class YieldingInitializer {
        static {
            once(() -> Continuation.yield(OUTER));
        }
    }

    static double descend(int depth, long a, double b, String c, float d, int[] e, long f, Object g, int h, long i) {
        List<Integer> local = List.of(depth, h);
        double below = depth == 0
            ? (Continuation.yield(OUTER) ? 1 : 0)
            : descend(depth - 1, a + 1, b / 2, c + depth, d * 2, new int[] {depth}, f ^ a, local, h - 1, i * 3);
        return below + a + b + c.hashCode() + d + e[0] + f + g.hashCode() + h + i % 1000 + local.hashCode();
    }

    static int runToEnd(Continuation continuation, Runnable between) {
        int yields = -1;
        for (; !continuation.isDone(); yields++) {
            continuation.run();
            between.run();
        }
        return yields;
    }

    static int deeper(int depth, Continuation continuation) {
        if (depth == 0) {
            continuation.run();
            return 0;
        }
        return deeper(depth - 1, continuation) + 1;
    }

    static void generate() {
        for (int i = 0; i < 30_000; i++) {
            total += shape.sides();
            Continuation.yield(OUTER);
            total += shape.sides();
        }
    }

    static void frames() throws Exception {
        double[] result = {0};
        Runnable body = () -> result[0] = descend(12, 1, 2, "c", 3, new int[1], 4, "g", 5, 6);
        hot(() -> all(runToEnd(new Continuation(OUTER, body), () -> result.clone()), result));
        once(() -> all(runToEnd(new Continuation(OUTER, body), System::gc), result));
        Continuation travelling = new Continuation(OUTER, () -> IntStream.range(0, 20).forEach(i -> body.run()));
        for (int i = 0; !travelling.isDone(); i++) {
            int depth = 7 * i;
            Thread thread = new Thread(() -> deeper(depth, travelling));
            thread.start();
            thread.join();
        }
        once(() -> result);

        Continuation generator = new Continuation(OUTER, Continuations::generate);
        for (int i = 0; !generator.isDone(); i++) {
            generator.run();
            if (i == 29_000) {
                shape = (Shape) Class.forName("Continuations$Square").getConstructor().newInstance();
            }
        }
        once(() -> total);
    }

    static void scopes() {
        hot(() -> {
            StringBuilder log = new StringBuilder();
            Continuation inner = new Continuation(INNER, () -> log.append(Continuation.yield(INNER))
                .append(Continuation.yield(OUTER)).append(Continuation.yield(INNER)));
            runToEnd(new Continuation(OUTER, () -> runToEnd(inner, () -> log.append('i'))), () -> log.append('o'));
            return log;
        });
        hot(() -> runToEnd(new Continuation(OUTER, () -> {
            try {
                Continuation.yield(OUTER);
                Objects.checkIndex(1, 1);
            } finally {
                Continuation.yield(OUTER);
            }
        }), () -> {}));
        onceRun(new Continuation(OUTER, () -> {
            Continuation.pin();
            once(() -> Continuation.yield(OUTER));
            Continuation.unpin();
            new YieldingInitializer();
        })::run);
    }

    public static void main(String[] args) throws Exception {
        frames();
        scopes();
        Continuation suspended = new Continuation(OUTER, () -> descend(1, 1, 2, "c", 3, new int[1], 4, "g", 5, 6));
        suspended.run();
        once(() -> Stream.of(suspended.getStackTrace()).filter(it -> it.getModuleName() == null).toList());

        // The object is reachable only from frames, and no longer once they have gone on.
        List<Reference<Object>> weak = new ArrayList<>();
        Continuation holder = new Continuation(OUTER, () -> {
            Object held = new Object();
            weak.add(new WeakReference<>(held));
            Continuation.yield(OUTER);
            Reference.reachabilityFence(held);
            held = null;
            System.gc();
            once(() -> weak.get(0).refersTo(null));
        });
        holder.run();
        System.gc();
        once(() -> weak.get(0).refersTo(null));
        holder.run();
    }
}
