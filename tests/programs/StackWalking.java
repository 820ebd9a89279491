import static support.Check.all;
import static support.Check.hot;
import static support.Check.once;
import static support.Check.thrown;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.reflect.Array;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import support.Check;

/** Stack traces and StackWalker, through inlined, reflective and hidden frames. */
public class StackWalking {
    static final StackWalker WALKER = StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE);

    static class Custom extends RuntimeException {
        private static final long serialVersionUID = 1;

        Custom() {
            super("custom");
        }

        @Override
        public synchronized Throwable fillInStackTrace() {
            return super.fillInStackTrace();
        }
    }

    static class Initialised {
        static final Object TRACE = top(new Throwable().getStackTrace(), 2);
    }

    static class Helper {
        static Class<?> caller() {
            return WALKER.getCallerClass();
        }
    }

    static List<StackTraceElement> top(StackTraceElement[] trace, int count) {
        return List.of(trace).subList(0, count);
    }

    static Object leaf(Check.Value value) throws Throwable {
        return value.get();
    }

    static Object middle(Check.Value value) throws Throwable {
        return leaf(
            value);
    }

    static Object recurse(int depth, Check.Value value) throws Throwable {
        return depth == 0 ? value.get() : recurse(depth - 1, value);
    }

    static Object traceOf(Check.Value value) {
        try {
            return middle(value);
        } catch (Throwable e) {
            return top(e.getStackTrace(), 4);
        }
    }

    static List<String> walk(StackWalker walker, int count) {
        return walker.walk(frames -> frames.limit(count)
            .map(it -> it.getMethodName() + ":" + it.getLineNumber() + "@" + it.getByteCodeIndex())
            .toList());
    }

    public static void main(String[] args) throws Exception {
        hot(() -> traceOf(() -> 1 / args.length));
        hot(() -> traceOf(() -> args[0]));
        hot(() -> traceOf(() -> (Integer) (Object) args));
        hot(() -> traceOf(() -> Integer.parseInt("x")));
        hot(() -> traceOf(() -> "".charAt(args.length)));
        hot(() -> traceOf(() -> Array.get(args, 1)));
        hot(() -> middle(() -> top(new Custom().getStackTrace(), 4)));
        hot(() -> middle(() -> top(Thread.currentThread().getStackTrace(), 4)));
        once(() -> Initialised.TRACE);
        once(() -> recurse(2000, () -> new Throwable().getStackTrace().length));
        once(() -> recurse(2000, () -> WALKER.walk(Stream::count)));
        hot(() -> middle(() -> walk(WALKER, 5)));
        hot(() -> middle(() -> Helper.caller()));
        once(() -> WALKER.walk(frames -> frames
            .map(it -> Arrays.toString(all(it.getDeclaringClass(), it.getMethodType(), it.isNativeMethod(),
                it))).toList()));

        Method leaf = StackWalking.class.getDeclaredMethod("leaf", Check.Value.class);
        MethodHandle handle = MethodHandles.lookup().unreflect(leaf);
        StackWalker showing = StackWalker.getInstance(StackWalker.Option.SHOW_REFLECT_FRAMES);
        once(() -> leaf.invoke(null, (Check.Value) () -> top(new Throwable().getStackTrace(), 7)));
        once(() -> leaf.invoke(null, (Check.Value) () -> walk(showing, 8)));
        hot(() -> leaf.invoke(null, (Check.Value) () -> walk(WALKER, 4)));
        hot(() -> handle.invoke((Check.Value) () -> top(new Throwable().getStackTrace(), 4)));
        once(() -> walk(StackWalker.getInstance(StackWalker.Option.SHOW_HIDDEN_FRAMES), 3).get(2).contains("$$Lambda"));
        hot(() -> MethodHandles.class.getMethod("lookup").invoke(null));

        Thread sleeper = new Thread(() -> thrown(() -> Thread.sleep(600_000)));
        sleeper.start();
        while (sleeper.getState() != Thread.State.TIMED_WAITING) {
            Thread.yield();
        }
        once(() -> all(top(sleeper.getStackTrace(), 2), top(Thread.getAllStackTraces().get(sleeper), 2)));
        sleeper.interrupt();
        sleeper.join();
        once(sleeper::getStackTrace);
    }
}
