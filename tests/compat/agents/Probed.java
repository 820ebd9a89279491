/** What probe.c and JaCoCo look at. */
public class Probed {
    static final class Inner<T> implements Runnable {
        private volatile T content;

        @Override
        public void run() {
            System.out.println(inspect(Inner.class));
        }
    }

    /** The agent's library has this. */
    static native int inspect(Class<?> type);

    static int steps(long n) {
        int steps = 0;
        while (n != 1) {
            n = n % 2 == 0 ? n / 2 : 3 * n + 1;
            if (n < 0) {
                throw new ArithmeticException();
            }
            steps++;
        }
        return steps;
    }

    public static void main(String[] args) throws InterruptedException {
        int most = 0;
        for (int n = 1; n < 3000; n++) {
            most = Math.max(most, steps(n));
        }
        System.out.println(most);
        if (args.length == 0) {
            return;
        }
        Thread worker = new Thread(new Inner<String>(), "worker");
        worker.start();
        worker.join();
        try {
            System.out.println(new long[1 << 28].length);
        } catch (OutOfMemoryError e) {
            System.out.println(e.getMessage());
        }
    }
}
