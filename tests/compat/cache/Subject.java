/** A program whose hot code depends on things that differ from run to run. */
public class Subject {
    static final int FACTOR = Integer.getInteger("factor", 3);
    static final String SECRET = System.getenv("SECRET");

    static class Shape {
        int sides() {
            return 4;
        }
    }

    static class Triangle extends Shape {
        @Override
        int sides() {
            return 3;
        }
    }

    static int step(Shape shape, int i) {
        return shape.sides() * FACTOR + (i & 1) + Library.value();
    }

    public static void main(String[] args) throws Exception {
        Shape shape = args.length > 0
                ? (Shape) Class.forName(args[0]).getDeclaredConstructor().newInstance()
                : new Shape();
        // The first class of a package always comes through the loader.
        Opener.open();
        long sum = 0;
        for (int i = 0; i < 1_000_000; i++) {
            sum += step(shape, i);
        }
        // Leaves the compiler thread time to finish.
        Thread.sleep(Long.getLong("linger", 0));
        System.out.println(sum + " " + String.valueOf(SECRET).length());
    }
}
