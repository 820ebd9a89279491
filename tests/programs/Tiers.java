import java.io.File;
import java.io.IOException;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.invoke.MutableCallSite;
import java.lang.ref.WeakReference;
import java.nio.file.Files;
import java.util.function.IntUnaryOperator;
import support.Check;

/** Small scenes for the compilers' logs. The argument picks one. */
public class Tiers {
    static final int HOT = 30_000;

    static int square(int x) {
        return x * x;
    }

    static int caller(int x) {
        return square(x) + 1;
    }

    static long loop(int turns) {
        long sum = 0;
        for (int i = 0; i < turns; i++) {
            sum += i ^ (sum >>> 3);
        }
        return sum;
    }

    static synchronized int guarded(int x) {
        try {
            return 100 / x;
        } catch (ArithmeticException e) {
            return -1;
        }
    }

    static int quotient(int x) {
        return 100 / (x & 3);
    }

    static int ignores(int x) {
        try {
            return quotient(x);
        } catch (ArithmeticException e) {
            return -1;
        }
    }

    static int inspects(int x) {
        try {
            return quotient(x);
        } catch (ArithmeticException e) {
            return e.getStackTrace()[0].getMethodName().length() + e.getMessage().length();
        }
    }

    /** Fails one of four checks, and tells what it caught. */
    static String caught(int x) {
        try {
            return switch (x % 4) {
                case 0 -> "" + x / (x % 4);
                case 1 -> "" + (new int[1])[x];
                case 2 -> (String) (Object) x;
                default -> (x < 0 ? "" : null).trim();
            };
        } catch (RuntimeException e) {
            return e.getClass().getSimpleName() + " " + (e.getMessage() != null) + " " + (e.getStackTrace().length > 0);
        }
    }

    static int misreflects(int x) throws ReflectiveOperationException {
        try {
            Object argument = x % 2 == 0 ? null : "";
            return (int) Tiers.class.getDeclaredMethod("square", int.class).invoke(null, argument);
        } catch (IllegalArgumentException e) {
            return 1;
        }
    }

    static int medium(int x) {
        return (x * 3 + 1 ^ x >> 2) * (x - 7) + (x * 5 - 3 & x << 1) * (x + 9) + (x * 7 + 2 | x >>> 4) * caller(x);
    }

    static int nested(int x) {
        return medium(x) + 1;
    }

    static long compilerThreads() throws IOException {
        long count = 0;
        for (File task : new File("/proc/self/task").listFiles()) {
            count += Files.readString(task.toPath().resolve("comm")).startsWith("CompilerThread") ? 1 : 0;
        }
        return count;
    }

    record Point(int x, long y) {}

    static Object kept;

    static long rare(int x) {
        Point point = new Point(x, x * 2L);
        synchronized (point) {
            if (x < 0) {
                kept = point;
                return Thread.holdsLock(point) ? point.y : 0;
            }
            return point.x + point.y;
        }
    }

    static String threads(boolean now) throws Exception {
        if (!now) {
            return "";
        }
        var commands = new javax.management.ObjectName("com.sun.management:type=DiagnosticCommand");
        return (String) java.lang.management.ManagementFactory.getPlatformMBeanServer()
            .invoke(commands, "threadPrint", new Object[] {null}, new String[] {String[].class.getName()});
    }

    static String underLocks(int x, boolean dumps) throws Exception {
        synchronized (SITE) {
            synchronized (new Point(x, 0)) {
                return threads(dumps);
            }
        }
    }

    static class Shape {
        int sides() {
            return 3;
        }
    }

    static class Square extends Shape {
        @Override
        int sides() {
            return 4;
        }
    }

    static Shape shape = new Shape();

    static void maybeReplace(boolean now) throws ReflectiveOperationException {
        if (now) {
            shape = (Shape) Class.forName("Tiers$Square").getDeclaredConstructor().newInstance();
        }
    }

    static int sides(boolean replace) throws ReflectiveOperationException {
        maybeReplace(replace);
        return shape.sides();
    }

    static double compute(int turns) {
        double value = 1;
        for (int i = 0; i < turns; i++) {
            value = Math.sqrt(value + i) / 1.0001;
        }
        return value;
    }

    /** Whether a collection could run while another thread was in a counted loop that takes seconds. */
    static boolean collectsDuringLongLoop() throws InterruptedException {
        Thread computer = new Thread(() -> kept = compute(Integer.MAX_VALUE));
        computer.setDaemon(true);
        computer.start();
        Thread.sleep(200);
        System.gc();
        computer.join(200);
        return computer.isAlive();
    }

    static final MutableCallSite SITE = new MutableCallSite(MethodHandles.constant(int.class, 1));
    static final MethodHandle INVOKER = SITE.dynamicInvoker();

    static int dynamic() throws Throwable {
        return (int) INVOKER.invokeExact();
    }

    public static class Plugin implements IntUnaryOperator {
        static final int[] TABLE = {7};

        @Override
        public int applyAsInt(int x) {
            return x + TABLE[0];
        }
    }

    static int apply(IntUnaryOperator operator, int x) {
        return operator.applyAsInt(x);
    }

    static WeakReference<Class<?>> runPlugin() throws Throwable {
        byte[] bytes = Check.classBytes("Tiers$Plugin");
        var lookup = MethodHandles.lookup().defineHiddenClass(bytes, true);
        var plugin = (IntUnaryOperator) lookup.findConstructor(lookup.lookupClass(), MethodType.methodType(void.class))
            .invoke();
        repeat(HOT, i -> apply(plugin, i));
        return new WeakReference<>(lookup.lookupClass());
    }

    static WeakReference<?> runTarget() throws Throwable {
        Object captured = new Object();
        var hashCode = MethodHandles.lookup().findVirtual(Object.class, "hashCode", MethodType.methodType(int.class));
        SITE.setTarget(hashCode.bindTo(captured));
        repeat(HOT, i -> dynamic() == 0 ? 0 : 1);
        return new WeakReference<>(captured);
    }

    interface Step {
        long run(int i) throws Throwable;
    }

    static void repeat(int times, Step step) throws Throwable {
        long sum = 0;
        for (int i = 1; i <= times; i++) {
            sum += step.run(i);
        }
        System.out.println("= " + sum);
    }

    public static void main(String[] args) throws Throwable {
        switch (args[0]) {
            case "calls" -> repeat(Integer.parseInt(args[1]), Tiers::caller);
            case "loops" -> repeat(Integer.parseInt(args[1]), i -> loop(Integer.parseInt(args[2])));
            case "guarded" -> repeat(HOT, Tiers::guarded);
            case "nested" -> {
                repeat(HOT, Tiers::medium);
                repeat(HOT, Tiers::nested);
            }
            case "ignores" -> repeat(HOT, Tiers::ignores);
            case "inspects" -> repeat(HOT, Tiers::inspects);
            case "caught" -> {
                repeat(3 * HOT, i -> caught(i).indexOf(' '));
                System.out.println(caught(4) + ", " + caught(5) + ", " + caught(6) + ", " + caught(7));
            }
            case "misreflects" -> repeat(HOT, Tiers::misreflects);
            case "orders" -> repeat(HOT, i -> "k".compareTo(Integer.toString(i, 36)));
            case "threads" -> {
                repeat(300, i -> String.format("%d", i).length());
                System.out.println("compiler threads: " + compilerThreads());
            }
            case "rare" -> {
                for (int round = 0; round < 3; round++) {
                    repeat(HOT, Tiers::rare);
                    System.out.println("= " + rare(-21) + " " + kept);
                }
            }
            case "elided" -> {
                repeat(HOT, i -> underLocks(i, false).length());
                System.out.println(underLocks(0, true));
            }
            case "subclass" -> {
                repeat(HOT, i -> sides(false));
                System.out.println("= " + sides(true));
            }
            case "long" -> {
                repeat(HOT, i -> (int) compute(20));
                System.out.println("= " + collectsDuringLongLoop());
            }
            case "site" -> {
                repeat(HOT, i -> dynamic());
                SITE.setTarget(MethodHandles.constant(int.class, 2));
                System.out.println("= " + dynamic());
            }
            case "retarget" -> {
                var captured = runTarget();
                SITE.setTarget(MethodHandles.constant(int.class, 2));
                System.gc();
                System.out.println("= " + captured.get());
            }
            case "unload" -> {
                var plugin = runPlugin();
                for (int i = 0; i < 5 && plugin.get() != null; i++) {
                    System.gc();
                }
                System.out.println("= " + plugin.get());
                repeat(HOT, i -> apply(x -> x, i));
            }
            default -> throw new IllegalArgumentException(args[0]);
        }
    }
}
