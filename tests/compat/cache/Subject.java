import java.util.ServiceLoader;
import java.util.function.Supplier;
import java.util.spi.ToolProvider;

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

    static void useLambdas(float first, long second, char third) {
        Supplier<String> text = () -> first + " " + second + " " + third;
        System.out.println(text.get());
    }

    static void describeModules() {
        Module own = Subject.class.getModule();
        ModuleLayer.boot().modules().stream()
                .map(module -> module.getDescriptor().toNameAndVersion()
                        + " " + (module.getClassLoader() == null ? null : module.getClassLoader().getName())
                        + " " + module.getPackages().stream().filter(name -> module.isExported(name, own)).count()
                        + " " + module.getPackages().stream().filter(name -> module.isOpen(name, own)).count()
                        + " " + ModuleLayer.boot().modules().stream().filter(module::canRead).count())
                .sorted()
                .forEach(System.out::println);
        System.out.println(ServiceLoader.load(ToolProvider.class).stream().count());
        System.out.println(System.getProperties().stringPropertyNames().stream()
                .filter(name -> name.startsWith("jdk.module.")).sorted().toList());
    }

    public static void main(String[] args) throws Exception {
        if (System.getProperty("lambdas") != null) {
            useLambdas(1.5f, 2, 'c');
        }
        if (System.getProperty("modules") != null) {
            describeModules();
        }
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
