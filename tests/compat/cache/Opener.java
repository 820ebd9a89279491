/** Shares a jar with {@link Library}, and is loaded before it. */
public class Opener {
    static void open() {}
}
