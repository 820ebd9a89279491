import static support.Check.all;
import static support.Check.hot;
import static support.Check.once;

import com.sun.jna.Callback;
import com.sun.jna.LastErrorException;
import com.sun.jna.Library;
import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import com.sun.jna.Structure;
import com.sun.jna.ptr.LongByReference;
import java.lang.ref.Reference;
import java.util.Arrays;
import java.util.Random;

/** JNA, a third-party JNI library: calls, structures, callbacks, registered natives and foreign threads. */
public class NativeAccess {
    public interface Comparison extends Callback {
        int invoke(Pointer a, Pointer b);
    }

    public interface Routine extends Callback {
        Pointer invoke(Pointer argument);
    }

    @Structure.FieldOrder({"quotient", "remainder"})
    public static class Division extends Structure implements Structure.ByValue {
        public int quotient;
        public int remainder;
    }

    public interface C extends Library {
        int snprintf(byte[] buffer, long size, String format, Object... arguments);

        Division div(int a, int b);

        void qsort(Pointer base, long count, long size, Comparison comparison);

        int chdir(String path) throws LastErrorException;

        int pthread_create(LongByReference thread, Pointer attributes, Routine routine, Pointer argument);

        int pthread_join(long thread, Pointer result);
    }

    static class Direct {
        static {
            Native.register(Direct.class, "m");
        }

        static native double ldexp(double value, int exponent);

        static native float fmaf(float a, float b, float c);
    }

    public static void main(String[] args) {
        C c = Native.load("c", C.class);
        hot(() -> {
            byte[] buffer = new byte[50];
            c.snprintf(buffer, buffer.length, "%d %s %.2f %ld", -1, "text", 2.5, 1L << 40);
            return Native.toString(buffer);
        });
        once(() -> all(c.div(17, 5).quotient, c.div(17, 5).remainder));
        hot(() -> all(Direct.ldexp(1.5, 4), Direct.fmaf(2, 3, 4)));
        once(() -> c.chdir("/absent/folder"));
        once(() -> {
            int[] values = new Random(1).ints(300).toArray();
            Memory memory = new Memory(4L * values.length);
            memory.write(0, values, 0, values.length);
            c.qsort(memory, values.length, 4, (a, b) -> Integer.compare(a.getInt(0), b.getInt(0)));
            Arrays.sort(values);
            return Arrays.equals(values, memory.getIntArray(0, values.length));
        });
        Thread main = Thread.currentThread();
        Routine routine = argument -> {
            System.gc();
            once(() -> all(Thread.currentThread() == main, Pointer.nativeValue(argument)));
            return null;
        };
        LongByReference thread = new LongByReference();
        once(() -> all(c.pthread_create(thread, null, routine, new Pointer(5)),
            c.pthread_join(thread.getValue(), null)));
        Reference.reachabilityFence(routine);
    }
}
