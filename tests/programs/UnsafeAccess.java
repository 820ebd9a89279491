import static support.Check.all;
import static support.Check.hot;
import static support.Check.hotRun;
import static support.Check.once;
import static support.Check.onceRun;

import java.io.IOException;
import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import jdk.internal.misc.Unsafe;

/** The JDK's internal Unsafe, on and off the heap. */
public class UnsafeAccess {
    static final Unsafe U = Unsafe.getUnsafe();
    static final long INT = U.objectFieldOffset(Holder.class, "i");
    static final long LONG = U.objectFieldOffset(Holder.class, "j");
    static final long BYTE = U.objectFieldOffset(Holder.class, "b");
    static final long REFERENCE = U.objectFieldOffset(Holder.class, "o");
    static final long BYTES = Unsafe.ARRAY_BYTE_BASE_OFFSET;

    static class Holder {
        static double shared = 1.5;
        byte b = 1;
        int i = 2;
        long j = 3;
        Object o = "o";
    }

    static class Lazy {
        static {
            System.out.println("initialised");
        }
    }

    static Object[] onHeap() {
        Holder h = new Holder();
        int before = h.i;
        U.putInt(h, INT, 20);
        int between = h.i;
        h.j = 30;
        return all(before, between, U.getLong(h, LONG), U.compareAndSetInt(h, INT, 20, 21), h.i,
            U.compareAndExchangeLong(h, LONG, 0, 1), U.getAndAddLong(h, LONG, 1L << 40), U.getLongVolatile(h, LONG),
            U.compareAndSetByte(h, BYTE, (byte) 1, (byte) -1), U.getByte(h, BYTE), U.getAndSetInt(h, INT, 5),
            U.compareAndSetReference(h, REFERENCE, "o", "p"), U.getAndSetReference(h, REFERENCE, null), h.o);
    }

    static Object[] mismatched() {
        byte[] bytes = new byte[16];
        bytes[3] = 9;
        U.putLongUnaligned(bytes, BYTES + 1, 0x8182838485868788L);
        int seen = bytes[3];
        bytes[4] = 0;
        U.setMemory(bytes, BYTES + 12, 3, (byte) 7);
        return all(seen, U.getInt(bytes, BYTES + 4), U.getCharUnaligned(bytes, BYTES + 1, true) + 0,
            U.getShort(bytes, BYTES + 2), U.getFloat(bytes, BYTES), U.getBoolean(bytes, BYTES + 2), bytes);
    }

    static Object[] offHeap() {
        long address = U.allocateMemory(8);
        U.putDouble(address, -2.5);
        address = U.reallocateMemory(address, 4096);
        U.putAddress(address + 8, 0x1122334455L);
        int[] copy = new int[4];
        U.copyMemory(null, address, copy, Unsafe.ARRAY_INT_BASE_OFFSET, 16);
        U.copySwapMemory(address + 8, address + 16, 8, 2);
        Object[] result =
            all(U.getDouble(address), U.getAndAddInt(null, address + 8, 1), U.getLong(address + 16), copy);
        U.freeMemory(address);
        return result;
    }

    public static void main(String[] args) throws Exception {
        hot(UnsafeAccess::onHeap);
        hot(UnsafeAccess::mismatched);
        hot(UnsafeAccess::offHeap);
        Field shared = Holder.class.getDeclaredField("shared");
        Object base = U.staticFieldBase(shared);
        long offset = U.staticFieldOffset(shared);
        hot(() -> {
            Holder.shared = 2.5;
            U.putDouble(base, offset, U.getDouble(base, offset) * 2);
            return Holder.shared;
        });
        hot(() -> ((Holder) U.allocateInstance(Holder.class)).o);
        hot(() -> U.allocateInstance(Number.class));
        hot(() -> U.allocateInstance(int[].class));
        once(() -> U.allocateInstance(Class.class));
        hot(() -> ((long[]) U.allocateUninitializedArray(long.class, 3)).length);
        once(() -> all(U.arrayIndexScale(Object[].class), U.arrayIndexScale(char[].class), U.addressSize(),
            U.pageSize()));
        once(() -> U.objectFieldOffset(Holder.class, "absent"));
        once(() -> U.allocateMemory(1L << 60));
        once(() -> U.shouldBeInitialized(Lazy.class));
        onceRun(() -> U.ensureClassInitialized(Lazy.class));
        once(() -> U.shouldBeInitialized(Lazy.class));
        hotRun(() -> U.throwException(new IOException("unchecked")));
        hot(() -> {
            ByteBuffer direct = ByteBuffer.allocateDirect(24).putLong(1).putFloat(2).order(ByteOrder.LITTLE_ENDIAN);
            int[] ints = new int[4];
            direct.putInt(3).flip().order(ByteOrder.BIG_ENDIAN).asIntBuffer().get(ints);
            return ints;
        });
    }
}
