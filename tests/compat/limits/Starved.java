import java.io.FileInputStream;
import java.io.IOException;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.stream.IntStream;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Opcodes;

/** Uses up what its argument names, works on without it, and then gives it back. */
public class Starved {
    /** Needs classes, compilers and collectors that have not run yet. */
    static void work() {
        System.gc();
        System.out.println(IntStream.range(0, 300_000).mapToObj(Integer::toString).toList().size());
    }

    static void threads() throws InterruptedException {
        Semaphore end = new Semaphore(0);
        List<Thread> threads = new ArrayList<>();
        Runnable wait = end::acquireUninterruptibly;
        try {
            while (threads.size() < 2000) {
                Thread thread = new Thread(wait);
                thread.start();
                threads.add(thread);
            }
        } catch (OutOfMemoryError e) {
            System.out.println(e);
        }
        work();
        end.release(threads.size());
        for (Thread thread : threads) {
            thread.join();
        }
        new Thread(() -> System.out.println("recovered")).start();
    }

    static void descriptors() throws IOException {
        List<FileInputStream> files = new ArrayList<>();
        try {
            while (files.size() < 2000) {
                files.add(new FileInputStream("/dev/null"));
            }
        } catch (IOException e) {
            System.out.println(e);
        }
        work();
        files.remove(0).close();
        files.add(new FileInputStream("/dev/null"));
        System.out.println("recovered");
    }

    static void nativeMemory() throws ReflectiveOperationException {
        Field field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Object unsafe = field.get(null);
        try {
            unsafe.getClass().getMethod("allocateMemory", long.class).invoke(unsafe, 8L << 30);
        } catch (ReflectiveOperationException e) {
            System.out.println(e.getCause());
        }
        work();
        System.out.println("recovered");
    }

    static final class Definer extends ClassLoader {
        Class<?> define(byte[] bytes) {
            return defineClass(null, bytes, 0, bytes.length);
        }
    }

    /** Fills the metaspace with classes of one size after another, so that what is freed must be joined again. */
    static void metaspace() {
        for (int constants : new int[] {1, 5, 40}) {
            ClassWriter writer = new ClassWriter(0);
            writer.visit(Opcodes.V17, 0, "Large", null, "java/lang/Object", null);
            IntStream.range(0, constants).forEach(number -> writer.newUTF8(number + "x".repeat(60_000)));
            byte[] bytes = writer.toByteArray();
            List<Class<?>> classes = new ArrayList<>();
            try {
                while (true) {
                    classes.add(new Definer().define(bytes));
                }
            } catch (OutOfMemoryError e) {
                boolean tookMost = (long) classes.size() * bytes.length > 300 << 20;
                classes.clear();
                System.out.println(e + " " + tookMost);
            }
        }
        work();
        System.out.println("recovered");
    }

    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "threads" -> threads();
            case "descriptors" -> descriptors();
            case "native" -> nativeMemory();
            case "metaspace" -> metaspace();
            default -> work();
        }
    }
}
