import java.util.Collections;
import java.util.stream.Stream;
import junit.framework.Test;
import junit.framework.TestResult;

/** Runs the JUnit 3 suite of each class that is named, and prints how many tests ran and which failed. */
public class Suites {
    public static void main(String[] args) throws ReflectiveOperationException {
        for (String name : args) {
            TestResult result = new TestResult();
            ((Test) Class.forName(name).getMethod("suite").invoke(null)).run(result);
            System.out.println(name + ": " + result.runCount() + " tests");
            Stream.of(result.errors(), result.failures())
                .flatMap(failures -> Collections.list(failures).stream())
                .map(failure -> failure.failedTest() + ": " + failure.thrownException().getClass().getName())
                .sorted()
                .forEach(System.out::println);
        }
    }
}
