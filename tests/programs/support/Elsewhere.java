package support;

/** A superclass in another package. */
public class Elsewhere {
    String hidden() {
        return "Elsewhere";
    }

    public String callHidden() {
        return hidden();
    }

    /** Makes the package-private method visible, so that it can be overridden from anywhere. */
    public static class Widened extends Elsewhere {
        @Override
        protected String hidden() {
            return "Widened";
        }
    }
}
