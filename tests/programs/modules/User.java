package modules;

import java.util.function.IntFunction;
import support.Elsewhere;
import support.Loader;

/** Runs in a named module. Each case has a constant of its own to resolve. */
public class User implements IntFunction<Object> {
    @Override
    public Object apply(int which) {
        return switch (which) {
            case 0 -> Elsewhere.class;
            case 1 -> Elsewhere[].class;
            case 2 -> new Elsewhere.Widened().callHidden();
            case 3 -> Loader.class;
            case 4 -> jdk.internal.misc.VM.isBooted();
            default -> new Throwable().getStackTrace()[0];
        };
    }
}
