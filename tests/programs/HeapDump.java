import static support.Check.once;
import static support.Check.onceRun;

import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;

/** Dumps the heap, and reads back what it planted there. HotSpot's dump vouches for the reader. */
public class HeapDump {
    static class Base {
        boolean flag = true;
        char letter = '\u03bb';
        double ratio = 0.25;
    }

    static class Planted extends Base {
        static long counter = -7;
        short small = -2;
        int[] large = new int[600_000];
        Object[] pair = {null, new long[] {1L << 40, -1}};
    }

    record Field(long name, int type) {}

    record Type(long superclass, Map<String, Object> statics, List<Field> fields) {}

    record Instance(long type, ByteBuffer values) {}

    record Id(long value) {}

    final Map<Long, String> names = new HashMap<>();
    final Map<String, Long> classes = new HashMap<>();
    final Map<Long, Object> objects = new HashMap<>();
    final Set<String> methodsOnStacks = new HashSet<>();
    final Set<Long> frameRoots = new HashSet<>();

    HeapDump(ByteBuffer file) {
        take(file, "JAVA PROFILE 1.0.2".length() + 1 + 4 + 8);
        while (file.hasRemaining()) {
            int tag = take(file, 5).get();
            ByteBuffer body = take(file, file.getInt());
            switch (tag) {
                case 0x01 -> names.put(body.getLong(), StandardCharsets.UTF_8.decode(body).toString());
                case 0x02 -> classes.put(names.get(body.getLong(16)), body.getLong(4));
                case 0x04 -> methodsOnStacks.add(names.get(body.getLong(8)));
                case 0x1c -> readSegment(body);
                default -> { }
            }
        }
    }

    static ByteBuffer take(ByteBuffer from, int length) {
        return from.position(from.position() + length).slice(from.position() - length, length);
    }

    static Object value(ByteBuffer from, int type) {
        return switch (type) {
            case 2 -> new Id(from.getLong());
            case 4, 8 -> from.get();
            case 5, 9 -> from.getShort();
            case 6 -> from.getFloat();
            case 7 -> from.getDouble();
            case 10 -> from.getInt();
            default -> from.getLong();
        };
    }

    void readSegment(ByteBuffer body) {
        while (body.hasRemaining()) {
            int tag = body.get();
            long id = body.getLong();
            switch (tag) {
                case 0x01, 0x02, 0x08 -> body.getLong();
                case 0x03 -> {
                    frameRoots.add(id);
                    body.getLong();
                }
                case 0x05, 0x07, -1 -> { }
                case 0x20 -> objects.put(id, readClass(body));
                case 0x21 -> objects.put(id, new Instance(take(body, 12).getLong(4), take(body, body.getInt())));
                case 0x22, 0x23 -> {
                    Object[] elements = new Object[take(body, 8).getInt(4)];
                    int type = tag == 0x22 && body.getLong() != 0 ? 2 : body.get();
                    Arrays.setAll(elements, index -> value(body, type));
                    objects.put(id, elements);
                }
                default -> throw new IllegalStateException("tag " + tag);
            }
        }
    }

    Type readClass(ByteBuffer body) {
        Type type = new Type(take(body, 4 + 6 * 8 + 4 + 2).getLong(4), new HashMap<>(), new ArrayList<>());
        for (int count = body.getChar(); count > 0; count--) {
            type.statics.put(names.get(body.getLong()), value(body, body.get()));
        }
        for (int count = body.getChar(); count > 0; count--) {
            type.fields.add(new Field(body.getLong(), body.get()));
        }
        return type;
    }

    String show(Object value) {
        Object object = value instanceof Id id ? objects.get(id.value) : value;
        if (object instanceof Object[] array) {
            return array.length + Arrays.stream(array).skip(array.length - 2).map(this::show).toList().toString();
        }
        if (object instanceof Instance instance) {
            Map<String, String> fields = new TreeMap<>();
            for (Type type = type(instance.type); type != null; type = type(type.superclass)) {
                type.fields.forEach(it -> fields.put(names.get(it.name), show(value(instance.values, it.type))));
            }
            return fields.toString();
        }
        return String.valueOf(object);
    }

    Type type(long id) {
        return (Type) objects.get(id);
    }

    public static void main(String[] args) throws Exception {
        HotSpotDiagnosticMXBean bean = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
        Path file = Files.createTempDirectory("dump").resolve("heap.hprof");
        Planted planted = new Planted();
        planted.large[planted.large.length - 1] = 0x01020304;
        new Planted().small++;
        bean.dumpHeap(file.toString(), true);
        Reference.reachabilityFence(planted);
        onceRun(() -> bean.dumpHeap(file.toString(), true));
        once(() -> PosixFilePermissions.toString(Files.getPosixFilePermissions(file)));

        HeapDump dump = new HeapDump(ByteBuffer.wrap(Files.readAllBytes(file)));
        Files.delete(file);
        Files.delete(file.getParent());
        onceRun(() -> bean.dumpHeap(file.toString(), false));
        long type = dump.classes.get("HeapDump$Planted");
        dump.objects.forEach((id, object) -> {
            if (object instanceof Instance instance && instance.type == type) {
                once(() -> dump.frameRoots.contains(id) + " " + dump.show(instance));
            }
        });
        once(() -> dump.type(type).statics.get("counter"));
        once(() -> dump.methodsOnStacks.containsAll(Set.of("main", "dumpHeap0")));
    }
}
