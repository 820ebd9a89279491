import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.CountDownLatch;
import java.util.function.IntSupplier;

/** Ends while a daemon still defines classes and makes them hot. What they return depends on the argument. */
public class Restless extends ClassLoader {
    private static String model;

    public static class Model implements IntSupplier {
        @Override
        public int getAsInt() {
            return 0x1122;
        }
    }

    private static IntSupplier define(int value) throws ReflectiveOperationException {
        String changed = model.replace("\021\021\042", "\021" + (char) (value >> 8) + (char) (value & 0xff));
        byte[] bytes = changed.getBytes(StandardCharsets.ISO_8859_1);
        return (IntSupplier) new Restless().defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
    }

    private static void check(int value) throws ReflectiveOperationException {
        IntSupplier supplier = define(value);
        for (int i = 0; i < 30_000; i++) {
            if (supplier.getAsInt() != value) {
                System.out.println(supplier.getAsInt() + " instead of " + value);
                return;
            }
        }
    }

    public static void main(String[] args) throws Exception {
        try (InputStream file = Restless.class.getResourceAsStream("Restless$Model.class")) {
            model = new String(file.readAllBytes(), StandardCharsets.ISO_8859_1);
        }
        CountDownLatch checked = new CountDownLatch(40);
        Thread daemon = new Thread(() -> {
            try {
                for (int value = 2000 * Integer.parseInt(args[0]); value < Short.MAX_VALUE; value++) {
                    check(value);
                    checked.countDown();
                    Thread.sleep(1);
                }
            } catch (ReflectiveOperationException | InterruptedException e) {
                throw new AssertionError(e);
            }
        });
        daemon.setDaemon(true);
        daemon.start();
        checked.await();
        System.out.println("done");
    }
}
