import java.lang.instrument.ClassDefinition;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.ProtectionDomain;

/** An agent that gives {@link Library} the class file that its option names, at loading or afterwards. */
public class Swapper implements ClassFileTransformer {
    private static byte[] replacement;

    public static void premain(String option, Instrumentation instrumentation) throws Exception {
        String[] words = option.split(",");
        if (words.length < 2) {
            return;
        }
        replacement = Files.readAllBytes(Path.of(words[1]));
        if (words[0].equals("transform")) {
            instrumentation.addTransformer(new Swapper());
        } else {
            instrumentation.redefineClasses(new ClassDefinition(Library.class, replacement));
        }
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] bytes) {
        return "Library".equals(name) ? replacement : null;
    }
}
