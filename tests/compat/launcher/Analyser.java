import java.io.File;
import java.util.Arrays;
import org.graalvm.visualvm.lib.jfluid.heap.GCRoot;
import org.graalvm.visualvm.lib.jfluid.heap.Heap;
import org.graalvm.visualvm.lib.jfluid.heap.HeapFactory;
import org.graalvm.visualvm.lib.jfluid.heap.Instance;
import org.graalvm.visualvm.lib.jfluid.heap.PrimitiveArrayInstance;
import org.graalvm.visualvm.lib.jfluid.heap.ThreadObjectGCRoot;

/** Has VisualVM's reader find in a dump what Subject planted. */
public class Analyser {
    public static void main(String[] args) throws Exception {
        Heap heap = HeapFactory.createHeap(new File(args[0]));
        var all = heap.getJavaClassByName("Subject$Planted").getInstances();
        System.out.println(all.size() + " planted in " + heap.getSystemProperties().getProperty("city"));
        for (int number : new int[] {-1, 500}) {
            Instance one = all.stream().filter(it -> it.getValueOfField("number").equals(number)).findAny().orElseThrow();
            var payload = (PrimitiveArrayInstance) one.getValueOfField("payload");
            System.out.println(payload.getValues() + " " + heap.getGCRoots(one).stream().anyMatch(Analyser::isInFrame));
            System.out.println(payload.getNearestGCRootPointer().equals(one) && one.getRetainedSize() > one.getSize());
        }
        Instance list = (Instance) heap.getJavaClassByName("Subject").getValueOfStaticField("planted");
        System.out.println(list.getValueOfField("size"));
        System.out.println(heap.getGCRoots().stream().filter(root -> root instanceof ThreadObjectGCRoot thread
                && Arrays.toString(thread.getStackTrace()).contains("Subject.main(Subject.java:")).count());
    }

    static boolean isInFrame(GCRoot root) {
        return root.getKind().equals(GCRoot.JAVA_FRAME);
    }
}
