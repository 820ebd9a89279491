import com.sun.management.GarbageCollectionNotificationInfo;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryType;
import java.lang.management.MonitorInfo;
import java.lang.management.ThreadInfo;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import javax.management.MBeanAttributeInfo;
import javax.management.MBeanServer;
import javax.management.Notification;
import javax.management.NotificationEmitter;
import javax.management.ObjectName;
import javax.management.openmbean.CompositeData;

/** Prints what the platform beans say, as far as that is the same on any VM with the Parallel collector's names. */
public class Beans {
    static final com.sun.management.ThreadMXBean THREADS =
            (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
    static final List<byte[]> retained = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "memory" -> memory();
            case "threads" -> threads();
            case "contention" -> contention();
            default -> server();
        }
    }

    static void memory() throws Exception {
        BlockingQueue<Notification> heard = new LinkedBlockingQueue<>();
        for (GarbageCollectorMXBean collector : ManagementFactory.getGarbageCollectorMXBeans()) {
            if (!collector.getName().equals("PS MarkSweep")) continue;
            System.out.println(Arrays.toString(collector.getMemoryPoolNames()));
            ((NotificationEmitter) collector).addNotificationListener((news, unused) -> heard.add(news), null, null);
            long before = collector.getCollectionCount();
            System.gc();
            Object data = heard.poll(1, TimeUnit.MINUTES).getUserData();
            var news = GarbageCollectionNotificationInfo.from((CompositeData) data);
            System.out.println(List.of(news.getGcName(), news.getGcAction(), news.getGcCause()));
            System.out.println(collector.getCollectionCount() > before);
            var last = ((com.sun.management.GarbageCollectorMXBean) collector).getLastGcInfo();
            System.out.println(last.getMemoryUsageAfterGc().get("PS Old Gen").getUsed() > 0);
        }

        BlockingQueue<String> alarms = new LinkedBlockingQueue<>();
        NotificationEmitter memory = (NotificationEmitter) ManagementFactory.getMemoryMXBean();
        memory.addNotificationListener((news, unused) -> alarms.add(news.getType()), null, null);
        List<MemoryPoolMXBean> pools = new ArrayList<>(ManagementFactory.getMemoryPoolMXBeans());
        pools.sort(Comparator.comparing(MemoryPoolMXBean::getName));
        for (MemoryPoolMXBean pool : pools) {
            if (pool.getType() != MemoryType.HEAP) continue;
            System.out.println(pool.getName() + " " + pool.isUsageThresholdSupported());
            if (pool.isUsageThresholdSupported()) pool.setCollectionUsageThreshold(8 << 20);
        }
        for (int i = 0; i < 160; i++) retained.add(new byte[1 << 16]);
        System.gc();
        System.out.println(alarms.poll(1, TimeUnit.MINUTES));
        System.out.println(ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed() > 10 << 20);
    }

    @SuppressWarnings("deprecation") // JDK 17 has no other way to a thread's id.
    static void threads() throws Exception {
        System.out.println(Arrays.toString(THREADS.findDeadlockedThreads()));
        Deadlock deadlock = Deadlock.start();
        long first = deadlock.first().getId();
        System.out.println(THREADS.findDeadlockedThreads().length + " " + THREADS.findMonitorDeadlockedThreads());

        for (ThreadInfo info : THREADS.getThreadInfo(new long[] {first, deadlock.second().getId()}, true, true)) {
            String blocker = info.getLockInfo().getClassName();
            System.out.println(List.of(info.getThreadName(), info.getThreadState(), blocker, info.getLockOwnerName()));
            for (MonitorInfo held : info.getLockedMonitors()) {
                System.out.println(held.getClassName() + " in " + held.getLockedStackFrame());
            }
            System.out.println(info.getLockedSynchronizers().length + " " + info.getStackTrace()[0].getMethodName());
        }
        System.out.println(THREADS.getThreadInfo(Long.MAX_VALUE));
        System.out.println(THREADS.getThreadInfo(first, 2).getStackTrace().length);
        System.out.println(THREADS.getThreadCpuTime(first) > 0 && THREADS.getCurrentThreadUserTime() >= 0);
        long allocated = THREADS.getCurrentThreadAllocatedBytes();
        retained.add(new byte[1 << 20]);
        System.out.println((THREADS.getCurrentThreadAllocatedBytes() - allocated) >> 20);

        // A thread that has yet to run has neither the time of its starter nor that of one that has ended.
        boolean haveOwnTimes = true;
        for (int i = 0; i < 50; i++) {
            Thread fresh = new Thread(() -> {
                synchronized (retained) {
                    retained.clear();
                }
            });
            long own = THREADS.getCurrentThreadCpuTime();
            synchronized (retained) {
                fresh.start();
                long time = THREADS.getThreadCpuTime(fresh.getId());
                haveOwnTimes &= time >= 0 && time < own;
            }
            fresh.join();
        }
        System.out.println(haveOwnTimes);
    }

    @SuppressWarnings("deprecation") // JDK 17 has no other way to a thread's id.
    static void contention() throws Exception {
        Thread late = new Thread(() -> {
            synchronized (retained) {
                retained.add(new byte[8 << 20]);
            }
        });
        long self = Thread.currentThread().getId();
        System.out.println(THREADS.isThreadContentionMonitoringEnabled() + " " + THREADS.getThreadInfo(self).getWaitedTime());
        THREADS.setThreadContentionMonitoringEnabled(true);
        long allocated = THREADS.getTotalThreadAllocatedBytes();
        synchronized (retained) {
            late.start();
            while (late.getState() != Thread.State.BLOCKED) Thread.yield();
            Thread.sleep(60);
            ThreadInfo blocked = THREADS.getThreadInfo(late.getId());
            System.out.println((blocked.getBlockedTime() >= 50) + " " + blocked.getWaitedTime());
            System.out.println(THREADS.getThreadInfo(self).getWaitedTime() >= 50);
        }
        late.join();
        System.out.println(THREADS.getTotalThreadAllocatedBytes() - allocated >= 8 << 20);
    }

    /** Monitoring agents read every attribute of every bean. */
    static void server() throws Exception {
        MBeanServer server = ManagementFactory.getPlatformMBeanServer();
        for (ObjectName bean : server.queryNames(new ObjectName("java.lang:*"), null)) {
            MBeanAttributeInfo[] attributes = server.getMBeanInfo(bean).getAttributes();
            String[] names = Arrays.stream(attributes).map(MBeanAttributeInfo::getName).toArray(String[]::new);
            if (server.getAttributes(bean, names).isEmpty()) System.out.println(bean + " is unreadable");
        }
        ObjectName commands = new ObjectName("com.sun.management:type=DiagnosticCommand");
        Object[] arguments = {new String[] {"-l"}};
        Object dump = server.invoke(commands, "threadPrint", arguments, new String[] {String[].class.getName()});
        System.out.println(dump.toString().contains("at Beans.server("));
        System.out.println(server.invoke(commands, "vmCommandLine", null, null));
        var operations = Arrays.stream(server.getMBeanInfo(commands).getOperations());
        System.out.println(operations.anyMatch(it -> it.getName().equals("gcHeapDump")));
        ManagementFactory.getClassLoadingMXBean().setVerbose(false);
        System.out.println(ManagementFactory.getClassLoadingMXBean().getLoadedClassCount() > 400);
        System.out.println(ManagementFactory.getRuntimeMXBean().getPid() == ProcessHandle.current().pid());
    }
}
