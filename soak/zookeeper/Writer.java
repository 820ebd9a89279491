import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException.Code;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.ZooKeeper;

/**
 * Writes to the servers that its arguments name, and counts the acknowledged writes that each then lacks. It prints a
 * line when the leader may be killed and when it may be started again, and reads one when that is done.
 */
public class Writer {
    static final int WRITES_IN_EACH_STAGE = 10_000;
    static final int IN_FLIGHT = 64;
    static final int SESSION_MILLIS = 20_000;
    static final Set<String> acknowledged = ConcurrentHashMap.newKeySet();
    static final Semaphore window = new Semaphore(IN_FLIGHT);

    public static void main(String[] servers) throws Exception {
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in));
        ZooKeeper ensemble = new ZooKeeper(String.join(",", servers), SESSION_MILLIS, event -> { });
        long start = System.nanoTime();
        writeMore(ensemble, WRITES_IN_EACH_STAGE);
        System.out.println(WRITES_IN_EACH_STAGE * 1e9 / (System.nanoTime() - start));
        while (!orders.ready()) writeMore(ensemble, 1);
        orders.readLine();
        writeMore(ensemble, WRITES_IN_EACH_STAGE);
        window.acquire(IN_FLIGHT);
        System.out.println("written");
        orders.readLine();
        List<Integer> lost = new ArrayList<>();
        for (String server : servers) lost.add(lostOn(server));
        System.out.println("lost on each server: " + lost);
    }

    static void writeMore(ZooKeeper ensemble, int count) throws InterruptedException {
        long deadline = System.nanoTime() + TimeUnit.MINUTES.toNanos(5);
        for (int goal = acknowledged.size() + count; acknowledged.size() < goal; ) {
            if (!window.tryAcquire(deadline - System.nanoTime(), TimeUnit.NANOSECONDS) || System.nanoTime() > deadline) {
                throw new IllegalStateException("The ensemble takes no writes");
            }
            ensemble.create("/n", new byte[100], ZooDefs.Ids.OPEN_ACL_UNSAFE, CreateMode.PERSISTENT_SEQUENTIAL,
                    (code, path, context, name) -> {
                        if (code == Code.OK.intValue() && !acknowledged.add(name.substring(1))) {
                            System.out.println(name + " was acknowledged twice");
                            System.exit(1);
                        }
                        window.release();
                    }, null);
        }
    }

    static int lostOn(String server) throws Exception {
        ZooKeeper one = new ZooKeeper(server, SESSION_MILLIS, event -> { });
        CountDownLatch current = new CountDownLatch(1);
        one.sync("/", (code, path, context) -> current.countDown(), null);
        current.await();
        Set<String> missing = new HashSet<>(acknowledged);
        one.getChildren("/", false).forEach(missing::remove);
        one.close();
        return missing.size();
    }
}
