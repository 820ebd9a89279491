import java.util.ArrayList;
import java.util.List;

/** What Debugger steps through. The methods are hot before it sets a breakpoint. */
public class Debuggee {
    static volatile boolean isReady;
    static volatile boolean mayGoOn;
    static final Object lock = new Object();
    static String label;
    int calls;
    long sum;

    static int square(int value) {
        return value * value;
    }

    long mix(int number, double ratio, List<String> words) {
        String unused = "dead " + (number & 1);
        long total = square(number);
        synchronized (lock) {
            calls++;
        }
        total += (long) ratio + words.size();
        return total;
    }

    static void fail(int depth) {
        if (depth == 0) throw new IllegalStateException("deep");
        fail(depth - 1);
    }

    static String recover() {
        try {
            fail(2);
            return "no";
        } catch (IllegalStateException e) {
            return e.getMessage();
        }
    }

    static String describe() {
        System.gc();
        return "invoked";
    }

    public static void main(String[] args) {
        Debuggee subject = new Debuggee();
        List<String> words = new ArrayList<>(List.of("a", "b"));
        for (int i = 0; i < 30_000; i++) {
            subject.mix(i, 0.5, words);
            recover();
        }
        isReady = true;
        while (!mayGoOn) subject.calls = square(3);
        long result = subject.mix(7, 2.5, words);
        String message = recover();
        recover();
        subject.sum += result;
        label = message;
        System.out.println(result + " " + message);
        Object nothing = args.length > 5 ? subject : null;
        System.out.println(nothing.hashCode());
    }
}
