import java.io.RandomAccessFile;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.util.function.Consumer;

/** Faults in native code and in mapped files. */
@SuppressWarnings({"removal", "restricted"})
public class Faults {
    static native void fault(long address);

    static native void giveUp();

    static native void err(int mistake, Object text);

    static int faultAtLast(int round) {
        if (round == 0) {
            fault(8);
        }
        return round;
    }

    static void touch(MappedByteBuffer buffer, Consumer<MappedByteBuffer> access) {
        try {
            // The error may come some time after the access.
            while (true) {
                access.accept(buffer);
                Thread.yield();
            }
        } catch (InternalError e) {
            System.out.println(e.getMessage().contains("unsafe memory access operation"));
        }
    }

    public static void main(String[] args) throws Exception {
        System.loadLibrary("functions");
        switch (args[0]) {
            case "fault" -> {
                for (int round = 1000; round >= 0; round--) {
                    faultAtLast(round);
                }
            }
            case "fatal" -> giveUp();
            case "err" -> err(Integer.getInteger("mistake"), "text");
            default -> {
                try (RandomAccessFile file = new RandomAccessFile("mapped", "rw")) {
                    MappedByteBuffer buffer = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 16384);
                    file.setLength(0);
                    touch(buffer, it -> it.getLong(8192));
                    touch(buffer, it -> it.putInt(8192, 1));
                    MappedByteBuffer whole = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 4096);
                    Consumer<MappedByteBuffer> copy = it -> it.get(it.limit() - 100, new byte[100]);
                    for (int i = 0; i < 20_000; i++) {
                        copy.accept(whole);
                    }
                    touch(buffer, copy);
                }
            }
        }
    }
}
