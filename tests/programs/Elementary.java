import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.function.DoubleBinaryOperator;

/** The functions of {@code Math} that VMs compute in their own ways: within the specification, and always alike. */
public class Elementary {
    static final double[] SPECIAL = {0.0, -0.0, 1, -1, 2, -2, 0.5, -0.5, 3, -3, 10, 1000, Double.NaN, Double.MIN_VALUE,
        Double.MAX_VALUE, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY};

    static double call(String name, Class<?> holder, double x, double y) throws Throwable {
        boolean isBinary = name.equals("pow");
        MethodType type = MethodType.methodType(double.class, double.class);
        MethodHandle handle = MethodHandles.lookup().findStatic(holder, name,
            isBinary ? type.appendParameterTypes(double.class) : type);
        return isBinary ? (double) handle.invokeExact(x, y) : (double) handle.invokeExact(x);
    }

    /** Both are within one unit of the truth. Zeros, infinities and NaN are exact. */
    static boolean isClose(double result, double strict) {
        boolean isExact = !Double.isFinite(strict) || strict == 0;
        return isExact ? Double.compare(result, strict) == 0 : Math.abs(result - strict) <= 2 * Math.ulp(strict);
    }

    public static void main(String[] args) throws Throwable {
        Map<String, DoubleBinaryOperator> functions = new TreeMap<>(Map.of("sin", (x, y) -> Math.sin(x),
            "cos", (x, y) -> Math.cos(x), "tan", (x, y) -> Math.tan(x), "exp", (x, y) -> Math.exp(x),
            "log", (x, y) -> Math.log(x), "log10", (x, y) -> Math.log10(x), "pow", Math::pow));
        Random random = new Random(1);
        int count = SPECIAL.length * SPECIAL.length;
        double[][] inputs = new double[2 * count][];
        for (int i = 0; i < count; i++) {
            inputs[i] = new double[] {SPECIAL[i / SPECIAL.length], SPECIAL[i % SPECIAL.length]};
            inputs[count + i] = new double[] {Math.scalb(random.nextDouble(), random.nextInt(12)), random.nextGaussian()};
        }
        for (var function : functions.entrySet()) {
            int wrong = 0;
            int changed = 0;
            for (double[] input : inputs) {
                double first = call(function.getKey(), Math.class, input[0], input[1]);
                wrong += isClose(first, call(function.getKey(), StrictMath.class, input[0], input[1])) ? 0 : 1;
                for (int again = 0; again < 20; again++) {
                    changed += Double.compare(first, function.getValue().applyAsDouble(input[0], input[1])) & 1;
                }
            }
            System.out.println(function.getKey() + ": " + wrong + " wrong, " + changed + " changed");
        }
        double power = 1;
        for (int exponent = 0; exponent <= 22; exponent++, power *= 10) {
            System.out.println(Math.log10(power) + " " + (Math.pow(10, exponent) == power) + " "
                + Math.fma(power, 0.1, -power / 10) + " " + Math.fma((float) power, 0.1f, (float) -power / 10));
        }
    }
}
