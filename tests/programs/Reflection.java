import static support.Check.all;
import static support.Check.hot;
import static support.Check.once;
import static support.Check.onceRun;
import static support.Check.thrown;

import java.io.IOException;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.RecordComponent;
import java.util.AbstractList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;

/** What reflection says about classes, and reflective calls, fields, arrays and proxies. */
public class Reflection {
    @Retention(RetentionPolicy.RUNTIME)
    @Target({ElementType.TYPE, ElementType.METHOD, ElementType.FIELD, ElementType.PARAMETER, ElementType.TYPE_USE,
        ElementType.RECORD_COMPONENT})
    @interface Tag {
        String value() default "none";

        long[] numbers() default {1L << 40};

        double real() default 0.5;

        Class<?> type() default int[].class;

        Thread.State state() default Thread.State.NEW;
    }

    sealed interface Shape permits Circle, Square {}

    record Circle(@Tag("radius") double radius, List<String> names) implements Shape {}

    enum Square implements Shape { SMALL, LARGE {} }

    @Tag("class")
    protected abstract static class Sample<T extends Comparable<T>> extends @Tag AbstractList<T> {
        public static final int CONSTANT = 3;
        @Tag("field") protected transient volatile Map<String, ? super T[]> map;

        Sample(int a) throws IOException {}

        @Tag("method")
        public abstract <E extends Exception> T method(@Tag("parameter") int a, String... b) throws E, IOException;
    }

    class Inner {}

    public static class Subject {
        static final Integer LOCKED = 1;
        public byte small = -1;
        private final String text = String.valueOf("text");

        public Subject() {}

        Subject(long fails) {
            throw new IllegalStateException("constructor " + fails);
        }

        public static Object[] mix(boolean z, byte b, char c, short s, int i, long j, float f, double d, String o) {
            return all(z, b, c, s, i, j, f, d, o);
        }

        public char letter() {
            return 'x';
        }
    }

    static List<String> sorted(Object[] members) {
        return Arrays.stream(members).map(Object::toString).sorted().toList();
    }

    static Object[] describe(Class<?> c) {
        return all(c.getName(), c.getSimpleName(), c.getCanonicalName(), c.getModifiers(), c.toGenericString(),
            c.getGenericSuperclass(), c.getGenericInterfaces(), c.getComponentType(), c.getDeclaringClass(),
            c.getEnclosingClass(), c.getEnclosingMethod(), c.isInterface(), c.isArray(), c.isPrimitive(), c.isEnum(),
            c.isRecord(), c.isAnonymousClass(), c.isLocalClass(), c.getPermittedSubclasses(), c.getRecordComponents(),
            c.getNestHost(), c.getModule(), c.getSigners(), c.getClassLoader() == null, c.desiredAssertionStatus(),
            sorted(c.getDeclaredFields()), sorted(c.getDeclaredMethods()), sorted(c.getDeclaredConstructors()),
            sorted(c.getDeclaredClasses()), c.getAnnotations().length, Cloneable.class.isAssignableFrom(c));
    }

    static void structure() throws ReflectiveOperationException {
        class Local {}
        Class<?>[] classes = {
            int.class, void.class, int[][].class, Inner[].class, Object.class, Tag.class, Shape.class, Circle.class,
            Square.class, Square.LARGE.getClass(), Sample.class, Inner.class, Local.class, new Object() {}.getClass(),
        };
        for (Class<?> c : classes) {
            once(() -> describe(c));
        }
        Method method = Sample.class.getMethod("method", int.class, String[].class);
        Tag tag = method.getAnnotation(Tag.class);
        once(() -> all(tag.value(), tag.numbers(), tag.real(), tag.type(), tag.state(), method.toGenericString()));
        once(() -> all(method.getParameters(), ((Tag) method.getParameterAnnotations()[0][0]).value()));
        once(() -> Sample.class.getAnnotatedSuperclass().getAnnotation(Tag.class).value());
        Field map = Sample.class.getDeclaredField("map");
        once(() -> all(map.toGenericString(), map.getAnnotatedType().getAnnotation(Tag.class).value()));
        RecordComponent[] components = Circle.class.getRecordComponents();
        once(() -> all(components[0].getAnnotation(Tag.class).value(), components[1].getGenericType(),
            components[1].getAccessor(), Circle.class.getDeclaredConstructors()[0].getParameters()));
        once(() -> all(sorted(Reflection.class.getNestMembers()), Square.class.getEnumConstants()));
        once(() -> all(sorted(Circle.class.getMethods()), Arrays.toString(Sample.class.getFields())));
        once(() -> Reflection.class.getProtectionDomain().getCodeSource().getLocation().getProtocol());
    }

    static void calls() throws ReflectiveOperationException {
        Method mix = Subject.class.getMethod("mix", boolean.class, byte.class, char.class, short.class, int.class,
            long.class, float.class, double.class, String.class);
        Method letter = Subject.class.getMethod("letter");
        // The library replaces the VM's accessor by generated code after 15 calls, so failures come first.
        once(() -> mix.invoke(null, true));
        once(() -> mix.invoke(null, true, 1, 'c', 1, 1, 1, 1, 1, ""));
        once(() -> thrown(() -> mix.invoke(null, null, (byte) 1, 'c', (short) 1, 1, 1, 1, 1, "")));
        once(() -> mix.invoke(null, true, (byte) 1, 'c', (short) 1, 1, 1, 1, 1, 1));
        once(() -> letter.invoke("another class"));
        hot(() -> mix.invoke(null, true, (byte) -1, 'c', (byte) -2, 'd', 5, 1L << 40, 1.5f, null));
        hot(() -> letter.invoke(Subject.class.getConstructor().newInstance()));
        hot(() -> Comparable.class.getMethod("compareTo", Object.class).invoke("a", "c"));
        hot(() -> Subject.class.getDeclaredConstructor(long.class).newInstance(3));
        once(() -> Sample.class.getDeclaredConstructor(int.class).newInstance(1));
        once(() -> String.class.getDeclaredMethod("isLatin1").invoke(""));
        onceRun(() -> String.class.getDeclaredField("value").setAccessible(true));
        Field small = Subject.class.getField("small");
        Field text = Subject.class.getDeclaredField("text");
        text.setAccessible(true);
        hot(() -> {
            Subject subject = new Subject();
            text.set(subject, "changed");
            return all(small.getDouble(subject), small.get(subject), subject.text);
        });
        onceRun(() -> small.setInt(new Subject(), 1));
        onceRun(() -> Subject.class.getDeclaredField("LOCKED").set(null, 2));
        onceRun(() -> {
            Field radius = Circle.class.getDeclaredField("radius");
            radius.setAccessible(true);
            radius.setDouble(new Circle(1, null), 2);
        });
        Comparator<?> proxy = (Comparator<?>) java.lang.reflect.Proxy.newProxyInstance(null,
            new Class<?>[] {Comparator.class}, (self, method, arguments) -> {
                if (method.getName().equals("reversed")) {
                    throw new IOException("checked");
                }
                return arguments.length;
            });
        hot(() -> proxy.compare(null, null));
        hot(proxy::reversed);
    }

    static void arrays() {
        hot(() -> all(Array.newInstance(char.class, 0), Array.newInstance(String.class, 2, 1),
            Array.getLength(new int[3])));
        hot(() -> all(Array.get(new short[] {-1}, 0), Array.getDouble(new char[] {'a'}, 0),
            Array.get(new Object[1], 0)));
        hot(() -> Array.newInstance(int.class, -1));
        hot(() -> Array.newInstance(void.class, 1));
        hot(Reflection::arrayOfVoid);
        hot(() -> Array.getLength("no array"));
        once(() -> Array.newInstance(int.class, new int[256]));
        once(() -> Array.newInstance(int.class, new int[0]));
        once(() -> Array.newInstance(int.class, 1, -2));
        once(() -> Array.getInt(new long[1], 0));
        once(() -> Array.getInt(new Integer[] {1}, 0));
        once(() -> Array.get(new long[1], 1));
        onceRun(() -> Array.set(new String[1], 0, 1));
        onceRun(() -> Array.set(new int[1], 0, null));
        onceRun(() -> Array.setLong(new int[1], 0, 1));
        once(() -> {
            float[] floats = new float[2];
            Array.set(floats, 0, 'a');
            Array.setLong(floats, 1, 7);
            return floats;
        });
    }

    /** The compiler sees the constant class, since this method returns normally. */
    static Object arrayOfVoid() {
        try {
            return Array.newInstance(void.class, 2);
        } catch (IllegalArgumentException e) {
            return e;
        }
    }

    public static void main(String[] args) throws ReflectiveOperationException {
        structure();
        calls();
        arrays();
    }
}
