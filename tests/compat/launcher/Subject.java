import java.util.ArrayList;
import java.util.List;

/** What the tools look at: planted objects and a deadlock. It says when it is ready, and ends with its input. */
public class Subject {
    record Planted(int number, String label, long[] payload) {}

    static final List<Planted> planted = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 777; i++) planted.add(new Planted(i, "n\u00b0" + i, new long[] {-i, 1L << 40}));
        Planted local = new Planted(-1, "local", new long[0]);
        Deadlock.start();
        System.out.println("ready");
        System.in.read();
        java.lang.ref.Reference.reachabilityFence(local);
    }
}
