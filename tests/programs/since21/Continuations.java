import static support.Check.all;
import static support.Check.classBytes;
import static support.Check.hot;
import static support.Check.once;
import static support.Check.onceRun;
import static support.Check.thrown;

import java.lang.invoke.MethodHandles;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import jdk.internal.vm.Continuation;
import jdk.internal.vm.ContinuationScope;

/** Continuations on their own: frames that survive collections, new threads and the loss of their compiled code. */
public class Continuations {
    static final ContinuationScope OUTER = new ContinuationScope("outer");
    static final ContinuationScope INNER = new ContinuationScope("inner");
    static final boolean CAN_YIELD_IN_MONITORS = Runtime.version().feature() >= 24;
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

    /** Wanders up and down the stack, yielding, throwing and looking at its frames while some are still frozen. */
    static double wander(Random random, int depth, Object lock, float carried) {
        double sum = carried;
        int[] mine = {depth};
        for (int step = random.nextInt(4); step > 0; step--) {
            switch (random.nextInt(12)) {
                case 0, 1, 2 -> Continuation.yield(OUTER);
                case 3 -> sum += Stream.of(new Throwable().getStackTrace()).filter(it -> it.getMethodName().equals("wander")).count();
                case 4 -> sum += StackWalker.getInstance().walk(frames -> frames.limit(depth + 1).mapToInt(it -> it.getLineNumber()).sum());
                case 5 -> throw new IllegalArgumentException("at " + depth);
                case 6 -> {
                    try {
                        sum += depth < 25 ? wander(random, depth + 1, lock, carried / 2) : 0;
                    } catch (IllegalArgumentException e) {
                        Continuation.yield(OUTER);
                        sum += e.getMessage().hashCode();
                    }
                }
                case 7 -> {
                    synchronized (CAN_YIELD_IN_MONITORS ? lock : Continuations.class) {
                        sum += CAN_YIELD_IN_MONITORS && depth < 25 ? wander(random, depth + 1, mine, carried) : 1;
                    }
                }
                default -> sum += depth < 25 ? wander(random, depth + 1, lock, carried + 1) / 3 : 0;
            }
        }
        return sum + mine[0] + (Thread.holdsLock(lock) ? 1 : 0);
    }

    static int yieldAtEachLevel(int depth) {
        Continuation.yield(OUTER);
        return depth == 0 ? 0 : yieldAtEachLevel(depth - 1) + (Continuation.yield(OUTER) ? 1 : 0);
    }

    /** A frame of a class that nothing else refers to. */
    public static class Visitor implements Runnable {
        @Override
        public void run() {
            for (int i = 0; i < 20_000; i++) {
                Continuation.yield(OUTER);
            }
        }
    }

    static void partlyFrozen() throws Exception {
        Random random = new Random(21);
        List<Object> outcomes = new ArrayList<>();
        for (int i = 0; i < 1500; i++) {
            Continuation wanderer = new Continuation(OUTER, () -> outcomes.add(wander(random, 0, new Object(), 1)));
            outcomes.add(thrown(() -> outcomes.add(runToEnd(wanderer, () -> {}))));
        }
        once(outcomes::hashCode);

        once(() -> all(runToEnd(new Continuation(OUTER, () -> total = yieldAtEachLevel(3000)), () -> {}), total));

        List<Reference<Class<?>>> visitor = new ArrayList<>();
        Continuation visit = new Continuation(OUTER, () -> onceRun(() -> {
            visitor.add(new WeakReference<>(MethodHandles.lookup().defineHiddenClass(classBytes("Continuations$Visitor"), true).lookupClass()));
            ((Runnable) visitor.get(0).get().getConstructor().newInstance()).run();
        }));
        for (int i = 0; !visit.isDone(); i++) {
            visit.run();
            if (i % 6000 == 0) {
                System.gc();
                once(() -> visitor.get(0).refersTo(null));
            }
        }
    }

    public static void main(String[] args) throws Exception {
        frames();
        scopes();
        partlyFrozen();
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
