import static support.Check.all;
import static support.Check.hot;
import static support.Check.once;

import java.lang.invoke.CallSite;
import java.lang.invoke.ConstantCallSite;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;

/** Runs the classes in assembled/, which hold what javac never writes. */
public class Assembled {
    /** Counts calls, so that a dynamic constant shows how often it is computed. */
    static int bootstraps;

    public static Object constant(MethodHandles.Lookup lookup, String name, Class<?> type, Object... arguments) {
        bootstraps++;
        return switch (name) {
            case "fail" -> throw new IllegalStateException("bootstrap failed");
            case "error" -> throw new AssertionError("bootstrap failed");
            case "nothing" -> null;
            case "first" -> arguments[0];
            default -> Arrays.toString(all(lookup, name, type, Arrays.toString(arguments)));
        };
    }

    public static CallSite site(MethodHandles.Lookup lookup, String name, MethodType type, Object... arguments) {
        Object value = constant(lookup, name, type.returnType(), arguments);
        MethodHandle target =
            MethodHandles.dropArguments(MethodHandles.constant(Object.class, value), 0, type.parameterList());
        return value == null ? null : new ConstantCallSite(target);
    }

    /** Calls each public method, which takes an int, with a few values. */
    static void runMethods(String className) throws Exception {
        Method[] methods = Class.forName(className).getDeclaredMethods();
        Arrays.sort(methods, Comparator.comparing(Method::getName));
        for (Method method : methods) {
            if (Modifier.isPublic(method.getModifiers())) {
                System.out.println(className + "." + method.getName());
                MethodHandle handle = MethodHandles.lookup().unreflect(method);
                for (int argument : new int[] {0, 1, 2, 0x18283}) {
                    hot(() -> handle.invoke(argument));
                }
            }
        }
    }

    public static void main(String[] args) throws Exception {
        for (String className : List.of("Subroutines", "Unusual", "Dynamic")) {
            runMethods(className);
        }
        once(() -> bootstraps);
    }
}
