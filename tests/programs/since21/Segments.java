import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Random;

/**
 * Loops over memory segments, whose checks the optimiser makes once before the loop. Each is warmed up with sound
 * bounds, and then meets its first unsound ones: it must do as much work as the interpreter before it throws.
 */
public class Segments {
    static final int SIZE = 512;
    static long progress;

    interface Loop {
        void run(MemorySegment memory, long from, long to, long base);
    }

    static final List<Loop> LOOPS = List.of(
        (memory, from, to, base) -> {
            for (long offset = from; offset < to; offset += 4) {
                progress += memory.get(JAVA_INT, base + offset);
            }
        },
        (memory, from, to, base) -> {
            for (long offset = to - 8; offset >= from; offset -= 8) {
                memory.set(JAVA_LONG, offset + base, offset);
            }
        },
        (memory, from, to, base) -> {
            for (int i = (int) from / 4; i < (int) to / 4; i++) {
                memory.setAtIndex(JAVA_INT, i + base / 4, i);
            }
        },
        (memory, from, to, base) -> {
            for (int i = (int) from / 2; i < (int) to / 2; i++) {
                progress += memory.get(JAVA_SHORT, i * 2 + (int) base);
            }
        },
        (memory, from, to, base) -> {
            for (long offset = from; offset + 3 <= to - 1; offset += 3) {
                progress += memory.get(JAVA_INT_UNALIGNED, base + offset) * offset;
            }
        },
        (memory, from, to, base) -> {
            long offset = from;
            do {
                memory.set(JAVA_BYTE, SIZE - 1 - offset - base, (byte) offset);
            } while (++offset < to);
            progress += offset;
        },
        (memory, from, to, base) -> {
            for (long offset = from; offset < to; offset += 2) {
                if (offset % 4 == 0) {
                    progress += memory.get(JAVA_INT, offset + base);
                }
            }
        },
        (memory, from, to, base) -> {
            for (int i = (int) from; i < (int) to; i++) {
                progress += Objects.checkIndex(base + 3L * i, 3L * SIZE);
            }
        });

    static final long[][] UNSOUND = {
        {0, SIZE + 8, 0}, {-8, 64, 0}, {0, 64, 2}, {2, 66, 0}, {64, 0, 0}, {0, 64, SIZE - 32}, {0, 64, -8},
        {0, 64, Long.MAX_VALUE - 31}, {0, 64, Long.MIN_VALUE}, {0, 64, Integer.MAX_VALUE - 31}, {0, 64, 1L << 32},
        {0, Long.MAX_VALUE, 0}, {0, (1L << 32) + 16, 0}, {1L << 40, (1L << 40) + 64, -(1L << 40)},
        {Long.MAX_VALUE - 63, Long.MAX_VALUE, 63 - Long.MAX_VALUE}, {Long.MIN_VALUE, Long.MIN_VALUE + 64, Long.MIN_VALUE},
        {Integer.MAX_VALUE - 63, Integer.MAX_VALUE, 63 - Integer.MAX_VALUE}};

    public static void check(int round) {
        Random random = new Random(round);
        MemorySegment memory = round % 4 == 3 ? MemorySegment.ofArray(new long[SIZE / 8]) : Arena.global().allocate(SIZE, 8);
        long[] bounds = UNSOUND[round];
        for (Loop loop : LOOPS) {
            for (int i = 0; i < 200; i++) {
                loop.run(memory, 8 * random.nextInt(8), 8 * random.nextInt(16, 48), 8 * random.nextInt(8));
            }
            String outcome = support.Check.thrown(() -> loop.run(memory, bounds[0], bounds[1], bounds[2]));
            System.out.println(outcome + " " + progress + " " + Arrays.hashCode(memory.toArray(JAVA_BYTE)));
        }
    }

    /** Each round has its own copy of the loops, since code speculates only until it first fails. */
    public static void main(String[] args) throws ReflectiveOperationException {
        for (int round = 0; round < UNSOUND.length; round++) {
            support.Loader.copying("round", "Segments").loadClass("Segments").getMethod("check", int.class).invoke(null, round);
        }
    }
}
