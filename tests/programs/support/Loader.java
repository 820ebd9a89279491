package support;

import java.nio.charset.StandardCharsets;
import java.util.function.Function;

/** Defines the classes that its source has bytes for, and leaves the rest to its parent. */
public final class Loader extends ClassLoader {
    private final Function<String, byte[]> source;

    public Loader(String name, ClassLoader parent, Function<String, byte[]> source) {
        super(name, parent);
        this.source = source;
    }

    /** A loader with its own copy of each class whose name starts with one of the prefixes. */
    public static Loader copying(String name, String... prefixes) {
        return new Loader(name, getSystemClassLoader(), className -> {
            for (String prefix : prefixes) {
                if (className.startsWith(prefix)) {
                    return Check.classBytes(className);
                }
            }
            return null;
        });
    }

    /** Replaces text in a class file by text of the same length. */
    public static byte[] replace(byte[] bytes, String from, String to) {
        return new String(bytes, StandardCharsets.ISO_8859_1).replace(from, to).getBytes(StandardCharsets.ISO_8859_1);
    }

    public Class<?> define(String name, byte[] bytes) {
        return defineClass(name, bytes, 0, bytes.length);
    }

    public Class<?> loaded(String name) {
        return findLoadedClass(name);
    }

    public Object create(String name) throws ReflectiveOperationException {
        return loadClass(name).getConstructor().newInstance();
    }

    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        Class<?> loaded = findLoadedClass(name);
        if (loaded != null) {
            return loaded;
        }
        byte[] bytes = source.apply(name);
        if (bytes != null && bytes.length == 0) {
            throw new ClassNotFoundException(name);
        }
        return bytes == null ? super.loadClass(name, resolve) : define(name, bytes);
    }
}
