import static support.Check.classBytes;
import static support.Check.once;

import java.nio.ByteBuffer;
import java.util.concurrent.Callable;
import support.Loader;

/** One class under each version that a class file can have, from that of Java 1.1 to past the JDK's own. */
public class ClassVersions {
    /** Its code would do for Java 1.1. */
    public static class Plain implements Callable<Object> {
        @Override
        public synchronized Object call() {
            StringBuffer text = new StringBuffer();
            for (int divisor = 2; divisor >= 0; divisor--) {
                try {
                    text.append(6 / divisor);
                } catch (ArithmeticException e) {
                    text.append(e.getMessage());
                } finally {
                    text.append(';');
                }
            }
            return text;
        }
    }

    public static void main(String[] args) {
        String name = "ClassVersions$Plain";
        for (int major = 44; major <= 46 + Runtime.version().feature(); major++) {
            for (int minor : new int[] {0, 3, 0xffff}) {
                byte[] bytes = ByteBuffer.wrap(classBytes(name)).putShort(4, (short) minor).putShort(6, (short) major).array();
                Loader loader = new Loader("old", null, wanted -> wanted.equals(name) ? bytes : null);
                once(() -> ((Callable<?>) loader.create(name)).call());
            }
        }
    }
}
