import java.util.List;
import java.util.Random;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import jdk.incubator.vector.ByteVector;
import jdk.incubator.vector.DoubleVector;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.VectorOperators;
import jdk.incubator.vector.VectorShuffle;

/** The Vector API, in species that do not depend on the VM. The preferred one's size goes to standard error. */
public class Vectors {
    static void hot(Supplier<Object> value) {
        System.out.println(IntStream.range(0, 3000).mapToObj(i -> value.get()).distinct().toList());
    }

    public static void main(String[] args) {
        System.err.println("preferred: " + IntVector.SPECIES_PREFERRED.vectorBitSize());
        int[] numbers = new Random(3).ints(21).toArray();
        double[] reals = IntStream.of(numbers).mapToDouble(it -> it % 1000 / 8.0).toArray();
        var ints = IntVector.SPECIES_256;
        hot(() -> {
            IntVector sum = IntVector.zero(ints);
            for (int i = 0; i < numbers.length; i += ints.length()) {
                sum = sum.add(IntVector.fromArray(ints, numbers, i, ints.indexInRange(i, numbers.length)).mul(i));
            }
            return List.of(sum, sum.reduceLanes(VectorOperators.MAX), sum.lt(0).toLong());
        });
        hot(() -> IntVector.fromArray(ints, numbers, 2).rearrange(VectorShuffle.iota(ints, 3, 1, true)).reinterpretAsBytes()
            .lanewise(VectorOperators.ASHR, 2).convertShape(VectorOperators.B2I, IntVector.SPECIES_128, 1));
        hot(() -> DoubleVector.fromArray(DoubleVector.SPECIES_512, reals, 5).fma(2, 0.5).abs().sqrt());
        hot(() -> ByteVector.fromArray(ByteVector.SPECIES_128, new byte[20], 3).add((byte) -7).max((byte) -9));
    }
}
