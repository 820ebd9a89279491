import java.util.concurrent.locks.ReentrantLock;

/** Two daemons: the first holds two monitors and wants a lock, which the second holds while it wants a monitor. */
record Deadlock(Thread first, Thread second) {
    /** Returns once both are stuck. */
    static Deadlock start() throws InterruptedException {
        Object monitor = new Object();
        ReentrantLock lock = new ReentrantLock();
        Thread second = new Thread(() -> {
            lock.lock();
            synchronized (monitor) {
                lock.unlock();
            }
        }, "second");
        Thread first = new Thread(() -> {
            synchronized (monitor) {
                second.start();
                while (second.getState() != Thread.State.BLOCKED) Thread.yield();
                lockInClassMonitor(lock);
            }
        }, "first");
        first.setDaemon(true);
        second.setDaemon(true);
        first.start();
        while (!lock.hasQueuedThreads() || first.getState() != Thread.State.WAITING) Thread.sleep(1);
        return new Deadlock(first, second);
    }

    private static synchronized void lockInClassMonitor(ReentrantLock lock) {
        lock.lock();
    }
}
