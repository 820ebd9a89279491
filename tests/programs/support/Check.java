package support;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.Arrays;

/** Prints what expressions give or throw, each labelled with the line that holds it. */
public final class Check {
    /** Enough for the low-threshold modes to take a case through every tier. */
    public static final int REPEATS = 300;

    private Check() {}

    public interface Value {
        Object get() throws Throwable;
    }

    public interface Action {
        void run() throws Throwable;
    }

    /** Evaluates repeatedly, and prints the outcome whenever it changes. */
    public static void hot(Value value) {
        report(value, REPEATS);
    }

    public static void hotRun(Action action) {
        report(valueOf(action), REPEATS);
    }

    public static void once(Value value) {
        report(value, 1);
    }

    public static void onceRun(Action action) {
        report(valueOf(action), 1);
    }

    public static Object[] all(Object... values) {
        return values;
    }

    /** The class of what the action throws, for when the message is not specified. */
    public static String thrown(Action action) {
        try {
            action.run();
            return "nothing thrown";
        } catch (Throwable e) {
            return e.getClass().getName();
        }
    }

    public static byte[] classBytes(String name) {
        try (InputStream in = ClassLoader.getSystemResourceAsStream(name.replace('.', '/') + ".class")) {
            return in == null ? null : in.readAllBytes();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static Value valueOf(Action action) {
        return () -> {
            action.run();
            return "done";
        };
    }

    private static void report(Value value, int repeats) {
        int line = new Throwable().getStackTrace()[2].getLineNumber();
        String previous = null;
        for (int i = 0; i < repeats; i++) {
            String outcome = outcome(value);
            if (!outcome.equals(previous)) {
                System.out.println(new StringBuilder().append(line).append(": ").append(outcome));
            }
            previous = outcome;
        }
    }

    private static String outcome(Value value) {
        try {
            Object result = value.get();
            boolean isArray = result != null && result.getClass().isArray();
            return isArray ? Arrays.deepToString(new Object[] {result}) : String.valueOf(result);
        } catch (Throwable e) {
            StringBuilder text = new StringBuilder("threw");
            for (Throwable cause = e; cause != null; cause = cause.getCause()) {
                String description = cause.toString();
                // The lines after a VerifyError's first are for people.
                int end = cause instanceof VerifyError ? description.indexOf('\n') : -1;
                text.append(" < ").append(description, 0, end < 0 ? description.length() : end);
            }
            return text.toString();
        }
    }
}
