import static support.Check.all;
import static support.Check.hot;
import static support.Check.once;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.IntFunction;
import java.util.function.IntUnaryOperator;
import java.util.function.Supplier;
import java.util.function.ToLongFunction;
import support.Elsewhere;

/** Which method a call selects. */
public class Dispatch {
    interface Top {
        default String name() {
            return "Top" + secret();
        }

        private String secret() {
            return "!";
        }

        static String helper() {
            return "helper";
        }
    }

    interface Left extends Top {
        @Override
        default String name() {
            return "Left" + Top.super.name();
        }
    }

    interface Right extends Top {}

    interface Reabstracted extends Top {
        @Override
        String name();

        @Override
        String toString();
    }

    static class OnlyTop implements Right {}

    static class Diamond implements Right, Left {}

    static class Specialised extends OnlyTop implements Left {}

    static class Unrelated {
        public String name() {
            return "Unrelated";
        }
    }

    static class ClassWins extends Unrelated implements Left {}

    abstract static class Miranda implements Reabstracted {
        String viaClass() {
            return name();
        }
    }

    static class Concrete extends Miranda {
        @Override
        public String name() {
            return "Concrete";
        }
    }

    static class CallsSuper extends Diamond {
        @Override
        public String name() {
            return "CallsSuper" + super.name();
        }
    }

    static class NoOverride extends Elsewhere {
        String hidden() {
            return "NoOverride";
        }
    }

    static class Transitive extends Elsewhere.Widened {
        @Override
        protected String hidden() {
            return "Transitive";
        }
    }

    static class Private {
        private String own() {
            return "Private";
        }
    }

    static class Shadow extends Private {
        String own() {
            return "Shadow";
        }
    }

    enum Operation implements IntUnaryOperator {
        DOUBLE {
            @Override
            public int applyAsInt(int x) {
                return 2 * x;
            }
        },
        NEGATE;

        @Override
        public int applyAsInt(int x) {
            return -x;
        }
    }

    record Point(int x, double y, String label) implements Top {}

    static String names(List<Top> receivers) {
        StringBuilder result = new StringBuilder();
        for (Top receiver : receivers) {
            result.append(receiver.name()).append(receiver.equals(receiver) ? ' ' : '?');
        }
        return result.toString();
    }

    public static void main(String[] args) {
        List<Top> receivers = List.of(new OnlyTop(), new Diamond(), new Specialised(), new ClassWins(), new Concrete(),
            new CallsSuper(), (Reabstracted) () -> "lambda", new Point(1, 2, ""));
        for (int count : new int[] {1, 2, 3, receivers.size()}) {
            hot(() -> names(receivers.subList(0, count)));
        }
        hot(() -> all(new Concrete().viaClass(), ((OnlyTop) new Specialised()).name(), Top.helper()));
        hot(() -> all(new NoOverride().callHidden(), new NoOverride().hidden(), new Transitive().callHidden()));
        hot(() -> all(((Private) new Shadow()).own(), new Shadow().own()));
        hot(() -> Operation.DOUBLE.andThen(Operation.NEGATE).applyAsInt(4));
        hot(() -> all(new Point(1, -0.0, "a"), new Point(1, 2, "a").hashCode(), new Point(1, 2, null).equals(null)));
        hot(() -> {
            long wide = receivers.size();
            double real = wide / 3.0;
            Supplier<Supplier<String>> nested = () -> () -> wide + "|" + real + '|' + null + (byte) -1 + 1.5f + true;
            return nested.get().get();
        });
        hot(() -> all(((IntFunction<int[]>) int[]::new).apply(2),
            ((ToLongFunction<Integer>) Math::abs).applyAsLong(-3)));
        once(() -> {
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
                out.writeObject((Supplier<Object> & Serializable) () -> args.length);
                out.writeObject(new TreeMap<>(Map.of("key", Operation.DOUBLE)));
            }
            ObjectInputStream in = new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray()));
            return all(((Supplier<?>) in.readObject()).get(), in.readObject());
        });
    }
}
