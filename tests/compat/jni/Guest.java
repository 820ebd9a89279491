/** What embedder.c runs, on the first thread of its process. */
public class Guest {
    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    static int run() {
        Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("hook")));
        try {
            descend(0);
        } catch (StackOverflowError e) {
            System.out.println("overflowed on " + Thread.currentThread().getName());
        }
        System.gc();
        if (Boolean.getBoolean("exit")) {
            System.exit(5);
        }
        return Integer.getInteger("result", 42);
    }
}
