import static support.Check.all;
import static support.Check.hot;
import static support.Check.once;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import support.Check;

/** When classes are initialised, in what order, and what happens when that fails or races. */
public class Initialization {
    static final StringBuffer LOG = new StringBuffer();

    static int note(String event) {
        LOG.append(event).append(' ');
        return 1;
    }

    static String after(Check.Action action) throws Throwable {
        LOG.setLength(0);
        action.run();
        return LOG.toString();
    }

    interface Plain {
        int VALUE = note("Plain");
    }

    interface WithDefault {
        int VALUE = note("WithDefault");

        default void instanceMethod() {}
    }

    interface Derived extends WithDefault {
        int OWN = note("Derived");

        static void call() {}
    }

    static class Parent {
        static int inherited = note("Parent");

        static void method() {}
    }

    static class Child extends Parent implements Plain, Derived {
        static final String CONSTANT = "constant";
        static int own = note("Child");
    }

    static class Reflected {
        static long field = note("Reflected");
    }

    static class Handled {
        static int field = note("Handled");

        static void method() {}
    }

    static class Ping {
        static int value = Pong.value + 1;
    }

    static class Pong {
        static int value = Ping.value + 10;
    }

    static class Failing {
        static int value = 1 / (note("Failing") - 1);
    }

    static class FailingChild extends Failing {}

    static class Fatal {
        static int value = fail();

        static int fail() {
            throw new AssertionError("fatal");
        }
    }

    /** Its methods get hot, and compiled, while other threads must still wait for it. */
    static class Slow {
        static int total;

        static {
            STARTED.countDown();
            for (int i = 0; i < 300_000; i++) {
                add();
                read();
            }
            LockSupport.parkNanos(50_000_000);
            total++;
        }

        static void add() {
            total++;
        }
    }

    static final CountDownLatch STARTED = new CountDownLatch(1);

    static int read() {
        return Slow.total;
    }

    static class Late {
        static int value = note("Late") + 41;
    }

    static int rarely(int i) {
        return i == 99_999 ? Late.value : 0;
    }

    public static void main(String[] args) {
        ClassLoader loader = Initialization.class.getClassLoader();
        once(() -> after(() -> note(Child.CONSTANT + new Child[1].length + Child.class)));
        once(() -> after(() -> Class.forName("Initialization$Child", false, loader).getDeclaredMethods()));
        once(() -> after(() -> Class.forName("[LInitialization$Child;")));
        once(() -> after(() -> Child.method()));
        once(() -> after(() -> Derived.call()));
        once(() -> after(() -> new Child()));
        once(() -> after(() -> note("" + Child.class.getInterfaces()[0].getField("VALUE").get(null))));
        once(() -> after(() -> Reflected.class.getDeclaredField("field").setLong(null, 2)) + Reflected.field);
        once(() -> after(() -> {
            MethodHandle handle = MethodHandles.lookup()
                .findStatic(Handled.class, "method", MethodType.methodType(void.class));
            note("found");
            handle.invokeExact();
        }));
        once(() -> all(Ping.value, Pong.value));
        hot(() -> Failing.value);
        hot(() -> new FailingChild());
        hot(() -> Fatal.fail());
        once(() -> Class.forName("Initialization$Failing"));
        once(() -> {
            FutureTask<Integer> other = new FutureTask<>(() -> {
                STARTED.await();
                return read();
            });
            new Thread(other).start();
            return all(read(), other.get());
        });
        once(() -> after(() -> note("" + IntStream.range(0, 100_000).map(Initialization::rarely).sum())));
    }
}
