import static support.Check.hot;
import static support.Check.hotRun;
import static support.Check.once;

import java.lang.invoke.MethodHandle;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;

/** The messages of NullPointerExceptions that the VM throws. */
public class NullMessages {
    static NullMessages none;
    static Object[][][][][][][] nested = new Object[1][1][1][1][1][1][];
    static int[] indices = {0};
    static int zero;
    NullMessages next;
    NullMessages self = this;
    NullMessages[] array = new NullMessages[300];
    long wide;
    String text;

    static <T> T nothing() {
        return null;
    }

    static NullMessages make(int a, String[] b, StringBuilder c, Object d, Map.Entry<?, ?> e) {
        return null;
    }

    private void take(long a, double b, Object c) {}

    int parameters(long first, String second, String third, int which) {
        if (which == 1) {
            third = nothing();
        }
        return which == 0 ? second.length() : third.length();
    }

    static int loop(String changed) {
        int total = 0;
        for (int i = 0; i < 2; i++) {
            total += changed.length();
            changed = null;
        }
        return total;
    }

    static int handler(String changed) {
        try {
            changed = nothing();
            throw new IllegalStateException();
        } catch (IllegalStateException e) {
            return changed.length();
        }
    }

    void fromThis() {
        hot(() -> next.wide);
        hot(() -> self.self.next.wide = 1);
        hot(() -> self.self.self.self.self.self.next.text);
        hot(() -> array[2].text);
        hot(() -> array[200].text);
        hot(() -> array[zero + 1].text);
        hot(() -> array[indices[indices[zero]]].text);
        hot(() -> array[(int) wide].text);
        hot(() -> array[array.length - 1].wide++);
        hot(() -> array["".length()].text);
        hot(() -> new NullMessages().next.text);
        hot(() -> (zero == 0 ? next : self).text);
        hot(() -> (zero == 0 ? self : next).text.length());
        hotRun(() -> next.take(1, 2, self));
        hot(() -> parameters(0, null, null, 0));
        hot(() -> parameters(0, null, null, 1));
        hot(() -> parameters(0, null, null, 2));
    }

    public static void main(String[] args) {
        new NullMessages().fromThis();
        hot(() -> ((int[]) null)[0]);
        hot(() -> NullMessages.<byte[]>nothing()[0]);
        hot(() -> NullMessages.<boolean[]>nothing()[0] = true);
        hot(() -> NullMessages.<char[]>nothing()[0]++);
        hot(() -> NullMessages.<short[]>nothing()[0] = 1);
        hot(() -> NullMessages.<long[]>nothing()[0] = 1);
        hot(() -> NullMessages.<float[]>nothing()[0]);
        hot(() -> NullMessages.<double[]>nothing()[0] = 1);
        hot(() -> NullMessages.<String[]>nothing()[0] = "");
        hot(() -> NullMessages.<Object[]>nothing().length);
        hot(() -> NullMessages.<int[]>nothing().clone());
        hot(() -> NullMessages.<Integer>nothing() + 1);
        hot(() -> NullMessages.<List<String>>nothing().add(""));
        hot(() -> NullMessages.<StringBuilder>nothing().append(new StringBuffer()));
        hot(() -> nothing().getClass());
        hot(() -> nothing().hashCode());
        hot(() -> NullMessages.<String>nothing().charAt(0));
        once(() -> (int) NullMessages.<MethodHandle>nothing().invokeExact(1L));
        hot(() -> nested[0][0][0][0][0][0][0]);
        hot(() -> none.text);
        hot(() -> make(1, null, null, null, null).text);
        hot(() -> loop(""));
        hot(() -> handler(""));
        hot(() -> {
            int index = zero;
            NullMessages[] local = new NullMessages[1];
            return local[index].text;
        });
        hot(() -> {
            throw NullMessages.<Error>nothing();
        });
        hot(() -> {
            synchronized (none) {
                return 1;
            }
        });
        hot(() -> {
            throw new NullPointerException();
        });
        hot(() -> Objects.requireNonNull(none));
        hot(() -> String.class.getMethod("length").invoke(null));
        hot(() -> new String((char[]) null));
        hot(() -> ((Function<String, Integer>) String::length).apply(null));
    }
}
