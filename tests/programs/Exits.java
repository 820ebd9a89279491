import static support.Check.once;
import static support.Check.thrown;

import java.io.IOException;
import java.util.concurrent.Semaphore;
import jdk.internal.misc.Signal;

/** Each way for the VM to end, chosen by the argument. */
public class Exits {
    static void sleep(long millis) {
        thrown(() -> Thread.sleep(millis));
    }

    static void signalSelf(String name) throws Exception {
        new ProcessBuilder("sh", "-c", "kill -" + name + " " + ProcessHandle.current().pid()).start();
    }

    public static void main(String[] args) throws Exception {
        Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("hook")));
        Thread daemon = new Thread(() -> {
            while (true) {
                sleep(new int[10].length);
            }
        });
        daemon.setDaemon(true);
        daemon.start();
        Thread main = Thread.currentThread();
        switch (args[0]) {
            case "return" -> new Thread(() -> System.out.println("after main: " + thrown(main::join))).start();
            case "exit" -> {
                new Thread(() -> System.exit(300)).start();
                sleep(600_000);
            }
            case "halt" -> Runtime.getRuntime().halt(7);
            case "throw" -> throw new IllegalStateException("outer", new IOException("inner"));
            case "signal" -> {
                Semaphore handled = new Semaphore(0);
                Signal.handle(new Signal("USR1"), signal -> handled.release());
                signalSelf("USR1");
                handled.acquire();
                Signal.raise(new Signal("USR1"));
                handled.acquire();
                once(() -> Signal.handle(new Signal("KILL"), signal -> {}));
                once(() -> new Signal("NONE"));
                signalSelf("TERM");
                sleep(600_000);
            }
            default -> throw new IllegalArgumentException(args[0]);
        }
    }
}
