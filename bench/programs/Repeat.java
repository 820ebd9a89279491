import java.io.OutputStream;
import java.io.PrintStream;
import java.lang.management.ManagementFactory;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.zip.CRC32;
import java.util.zip.CheckedOutputStream;

/**
 * Runs a program many times in one process, and writes what the last runs cost to the file {@code cost}. It prints a
 * checksum in place of the program's output.
 * Arguments: the number of runs, a class or {@code class#method}, and the program's arguments.
 */
public class Repeat {
    /** The figure is the median of this many, since one run alone is at the mercy of the machine. */
    static final int LAST = 5;

    public static void main(String[] args) throws Exception {
        int runs = Integer.parseInt(args[0]);
        String[] name = (args[1] + "#main").split("#");
        Method main = Class.forName(name[0]).getMethod(name[1], String[].class);
        var system = ManagementFactory.getPlatformMXBean(com.sun.management.OperatingSystemMXBean.class);
        PrintStream console = System.out;
        var printed = new CRC32();
        System.setOut(new PrintStream(new CheckedOutputStream(OutputStream.nullOutputStream(), printed)));
        double[] wall = new double[runs];
        double[] cpu = new double[runs];
        for (int run = 0; run < runs; run++) {
            long start = System.nanoTime();
            long cpuAtStart = system.getProcessCpuTime();
            if (main.invoke(null, (Object) Arrays.copyOfRange(args, 2, args.length)) instanceof Integer status && status != 0) {
                System.exit(status);
            }
            wall[run] = (System.nanoTime() - start) / 1e9;
            cpu[run] = (system.getProcessCpuTime() - cpuAtStart) / 1e9;
        }
        console.println(printed.getValue());
        System.err.println(Arrays.toString(wall));
        Files.writeString(Path.of("cost"), median(wall) + " " + median(cpu));
        System.exit(0);
    }

    static double median(double[] costs) {
        return Arrays.stream(costs).skip(costs.length - LAST).sorted().toArray()[LAST / 2];
    }
}
