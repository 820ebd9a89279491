import static support.Check.all;
import static support.Check.once;
import static support.Check.thrown;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.MappedByteBuffer;
import java.nio.channels.DatagramChannel;
import java.nio.channels.FileChannel;
import java.nio.channels.Pipe;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.time.Instant;
import java.time.LocalDate;
import java.time.ZoneId;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.TreeSet;
import java.util.jar.JarOutputStream;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import java.util.zip.GZIPInputStream;
import java.util.zip.GZIPOutputStream;
import java.util.zip.InflaterInputStream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/** The JDK's native libraries: files, loopback sockets, zip, processes and a few services on top of them. */
public class Platform {
    static final String TEXT = "Gr\u00fc\u00dfe \u4e16\u754c \ud83c\udf0b\n".repeat(2000);
    static final byte[] DATA = TEXT.getBytes(StandardCharsets.UTF_8);

    static void files(Path folder) throws IOException {
        Path file = folder.resolve("file.txt");
        once(() -> Files.readString(Files.writeString(file, TEXT)).equals(TEXT));
        once(() -> {
            try (RandomAccessFile random = new RandomAccessFile(file.toFile(), "rw")) {
                MappedByteBuffer mapped = random.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 100);
                mapped.putLong(8, 77);
                mapped.force();
                random.seek(8);
                return all(random.readLong(), random.length(), random.getChannel().tryLock().isValid());
            }
        });
        once(() -> Files.readSymbolicLink(Files.createSymbolicLink(folder.resolve("link"), file)).getFileName());
        once(() -> new TreeSet<>(List.of(folder.toFile().list())));
        once(() -> new FileInputStream("/absent/file"));
        once(() -> Files.size(Path.of("/absent/file")));
        Path jar = folder.resolve("archive.jar");
        try (JarOutputStream out = new JarOutputStream(Files.newOutputStream(jar))) {
            out.putNextEntry(new ZipEntry("data"));
            out.write(DATA);
        }
        try (ZipFile zip = new ZipFile(jar.toFile())) {
            ZipEntry entry = zip.getEntry("data");
            once(() -> all(entry.getCrc(), Arrays.equals(zip.getInputStream(entry).readAllBytes(), DATA)));
        }
        once(() -> new ZipFile(file.toFile()));
        for (File each : folder.toFile().listFiles()) {
            Files.delete(each.toPath());
        }
        Files.delete(folder);
    }

    static int roundTrips() {
        try {
            int total = 0;
            for (int i = 0; i < 40; i++) {
                ByteArrayOutputStream bytes = new ByteArrayOutputStream();
                try (OutputStream out = new GZIPOutputStream(bytes)) {
                    out.write(DATA.clone());
                }
                InputStream in = new GZIPInputStream(new ByteArrayInputStream(bytes.toByteArray()));
                total += Arrays.hashCode(in.readAllBytes());
            }
            return total;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    static void sockets() throws Exception {
        InetAddress loopback = InetAddress.getLoopbackAddress();
        try (ServerSocket server = new ServerSocket(0, 1, loopback);
                Socket client = new Socket(loopback, server.getLocalPort());
                Socket accepted = server.accept()) {
            client.setSoTimeout(10);
            once(() -> client.getInputStream().read());
            new Thread(() -> thrown(() -> {
                client.getOutputStream().write(DATA);
                client.shutdownOutput();
            })).start();
            once(() -> Arrays.equals(accepted.getInputStream().readAllBytes(), DATA));
        }
        try (DatagramChannel channel = DatagramChannel.open().bind(new InetSocketAddress(loopback, 0));
                Selector selector = Selector.open()) {
            channel.configureBlocking(false).register(selector, SelectionKey.OP_READ);
            channel.send(ByteBuffer.wrap(DATA, 0, 9), channel.getLocalAddress());
            ByteBuffer received = ByteBuffer.allocateDirect(20);
            once(() -> all(selector.select(), channel.receive(received) != null, received.position()));
        }
        Pipe pipe = Pipe.open();
        Thread reader = new Thread(() -> once(() -> pipe.source().read(ByteBuffer.allocate(1))));
        reader.start();
        Thread.sleep(50);
        reader.interrupt();
        reader.join();
    }

    static void processes() throws Exception {
        ProcessBuilder builder = new ProcessBuilder("sh", "-c", "read line; echo $line $GREETING; exit 3");
        builder.environment().put("GREETING", "world");
        Process process = builder.start();
        try (OutputStream in = process.getOutputStream()) {
            in.write("hello\n".getBytes(StandardCharsets.UTF_8));
        }
        once(() -> all(process.inputReader().readLine(), process.waitFor()));
        once(() -> new ProcessBuilder("/absent/program").start());
        once(() -> new ProcessBuilder("sleep", "600").start().destroyForcibly().waitFor());
    }

    public static void main(String[] args) throws Exception {
        files(Files.createTempDirectory("platform"));
        once(() -> IntStream.range(0, 3).parallel().map(i -> roundTrips()).toArray());
        once(() -> new InflaterInputStream(new ByteArrayInputStream(DATA)).read());
        sockets();
        processes();
        for (String algorithm : List.of("MD5", "SHA-1", "SHA-256", "SHA-512")) {
            once(() -> HexFormat.of().formatHex(MessageDigest.getInstance(algorithm).digest(DATA)));
        }
        once(() -> String.format(Locale.GERMANY, "%,.2f %tB", 1234.5, LocalDate.of(2020, 3, 1)));
        once(() -> Instant.EPOCH.atZone(ZoneId.of("Asia/Jakarta")));
        once(() -> Math.abs(Instant.now().toEpochMilli() - System.currentTimeMillis()) < 60_000);
        once(() -> Stream.of("java.specification.version", "java.class.version", "java.vm.specification.version",
            "os.arch", "file.encoding", "sun.jnu.encoding", "user.dir").map(System::getProperty).toList());
    }
}
