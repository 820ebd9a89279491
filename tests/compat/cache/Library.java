/** The tests rebuild this with other values. */
public class Library {
    static int value() {
        return 100;
    }
}
