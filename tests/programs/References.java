import static support.Check.all;
import static support.Check.once;

import java.lang.ref.Cleaner;
import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.util.List;
import java.util.Objects;
import java.util.Random;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** The four kinds of reference, finalisers and cleaners, and objects surviving many collections. */
public class References {
    static final Semaphore FINALIZED = new Semaphore(0);
    static volatile Object resurrected;

    static class Finalizable {
        final int[] payload = {42};

        @Override
        @SuppressWarnings({"deprecation", "removal"})
        protected void finalize() {
            resurrected = this;
            FINALIZED.release();
            throw new IllegalStateException("ignored");
        }
    }

    static class Node {
        final long value;
        final int hash;
        final byte[] padding;
        Node next;

        Node(long value, Node next) {
            this.value = value;
            this.next = next;
            hash = value % 7 == 0 ? System.identityHashCode(this) : 0;
            padding = new byte[(int) (value % 200)];
        }
    }

    /** Overwrites random slots of an old array with young chains, keeping others only in locals. */
    static long churn(long seed) {
        Random random = new Random(seed);
        Node[] table = new Node[3000];
        Node local = new Node(seed, null);
        for (int i = 0; i < 150_000; i++) {
            int slot = random.nextInt(table.length);
            Node node = new Node(i, i % 5 == 0 ? null : table[slot]);
            synchronized (node) {
                table[slot] = node;
                local.next = new Node(i % 1000 == 0 ? new long[50_000].length : i, null);
            }
            if (i % 10_000 == 0) {
                System.arraycopy(table, 0, table, 1000, 1000);
                table = table.clone();
            }
        }
        long sum = local.value + local.next.value;
        for (Node head : table) {
            for (Node node = head; node != null; node = node.next) {
                sum = 31 * sum + node.value + node.padding.length + (node.hash == 0 ? 0 : node.hash - node.hashCode());
            }
        }
        return sum;
    }

    static void collectUntil(Semaphore done) throws InterruptedException {
        do {
            System.gc();
        } while (!done.tryAcquire(50, TimeUnit.MILLISECONDS));
    }

    /** Until a method is optimised, a variable that is never read again still keeps its object. */
    static Object[] heldByVariables(Object parameter) {
        Object local = new Object();
        List<Reference<Object>> references = List.of(new WeakReference<>(parameter), new WeakReference<>(local));
        System.gc();
        return references.stream().map(it -> it.get() != null).toArray();
    }

    public static void main(String[] args) throws Exception {
        once(() -> heldByVariables(new Object()));
        ReferenceQueue<Object> queue = new ReferenceQueue<>();
        Object strong = new Object();
        Reference<Object> kept = new WeakReference<>(strong, queue);
        Reference<Object> weak = new WeakReference<>(new Object(), queue);
        Reference<Object> soft = new SoftReference<>(new int[] {1}, queue);
        Reference<Object> behindSoft = new WeakReference<>(soft.get());
        System.gc();
        once(() -> all(kept.refersTo(strong), weak.get(), queue.remove() == weak, soft.get(), behindSoft.get()));
        once(() -> all(kept.enqueue(), kept.get(), kept.enqueue(), queue.poll() == kept, queue.poll()));

        resurrected = new Finalizable();
        Reference<Object> weakToFinalizable = new WeakReference<>(resurrected);
        Reference<Object> phantom = new PhantomReference<>(resurrected, queue);
        resurrected = null;
        collectUntil(FINALIZED);
        once(() -> all(((Finalizable) resurrected).payload, weakToFinalizable.get(), phantom.refersTo(resurrected)));
        resurrected = null;
        do {
            System.gc();
        } while (queue.remove(50) != phantom);
        once(() -> all(phantom.refersTo(null), FINALIZED.availablePermits()));

        Semaphore cleaned = new Semaphore(0);
        Cleaner.create().register(new Object(), cleaned::release);
        collectUntil(cleaned);

        Reference<String> interned = new WeakReference<>(("interned " + args.length).intern());
        System.gc();
        once(interned::get);

        once(() -> LongStream.range(1, 4).parallel().map(References::churn).toArray());
        once(() -> {
            Node list = null;
            for (int i = 0; i < 300_000; i++) {
                list = new Node(200, list);
            }
            System.gc();
            return Stream.iterate(list, Objects::nonNull, node -> node.next).count();
        });
        Reference.reachabilityFence(strong);
    }
}
