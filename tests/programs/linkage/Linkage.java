package linkage;

import static support.Check.all;
import static support.Check.classBytes;
import static support.Check.hot;
import static support.Check.hotRun;
import static support.Check.once;
import static support.Check.onceRun;
import static support.Check.thrown;

import java.util.List;
import java.util.function.BiConsumer;
import support.Loader;

/** Linkage errors, access checks and loader constraints, with their messages. */
public class Linkage {
    public static class Circle extends Before.Circular {}

    /** Runs against {@link Broken}, in a loader of its own. */
    public static class Client implements Runnable {
        static class OfFinal extends Before.NowFinal {}

        static class OfSealed extends Before.NowSealed {}

        static class OfInterface extends Before.NowInterface {}

        static class OfPackage extends Before.NowPackage {}

        static class OfGone extends Before.Gone {}

        abstract static class OfClass implements Before.NowClass {}

        static class Overrider extends Before.FinalMethod {
            @Override
            public void method() {}
        }

        static class Incomplete extends Before.Base implements Before.Service, Before.Other {
            void callSuper() {
                super.method();
            }
        }

        static class Unverifiable {
            static Before.Base convert(Before.NoLongerBase value) {
                return value;
            }
        }

        static void members() {
            Before.Members members = new Before.Members();
            hot(() -> Before.Members.goneField);
            hot(() -> Before.Members.nowInstance);
            hot(() -> Before.Members.nowFinal = 2);
            hot(() -> Before.Members.nowPrivate);
            hot(() -> members.nowStatic);
            hot(() -> members.nowFinalInstance = 2);
            hot(() -> members.nowProtected);
            hot(() -> members.retyped);
            hot(() -> ((Before.Members) null).retyped);
            hot(() -> new Before.Members(1));
            hot(() -> new Before.Members(1L));
            hotRun(() -> Before.Members.goneMethod(1, null));
            hotRun(() -> Before.Members.nowInstance());
            hotRun(() -> Before.Members.nowPackage());
            hotRun(() -> Before.Members.nowProtected());
            hotRun(() -> members.nowStatic());
            hotRun(() -> members.nowPrivate());
            hotRun(() -> members.nowNative());
            hot(() -> (BiConsumer<Integer, String[]>) Before.Members::goneMethod);
            hot(() -> (Runnable) Before.Members::nowPackage);
        }

        static void classes() {
            Object text = "text";
            hot(() -> new Before.Gone());
            hot(() -> Before.Gone[].class);
            hot(() -> all((Object) null instanceof Before.Gone, (Before.Gone) (Object) null));
            hot(() -> text instanceof Before.Gone);
            hot(() -> new Before.Gone[1][1]);
            hot(() -> new Before.NowAbstract());
            hot(() -> new Before.NowInterface());
            hot(() -> new Before.NowPackage[1]);
            hotRun(() -> Before.NowInterface.call());
            hotRun(() -> Before.NowClass.call());
            hotRun(() -> ((Before.NowClass) null).method());
            hot(() -> new OfFinal());
            hot(() -> new OfSealed());
            hot(() -> new OfInterface());
            hot(() -> new OfPackage());
            hot(() -> new OfGone());
            hot(() -> OfClass.class);
            hot(() -> new Overrider());
            once(() -> Unverifiable.convert(null));
            once(() -> thrown(() -> Unverifiable.convert(null)));
        }

        @Override
        public void run() {
            members();
            classes();
            hotRun(() -> new Incomplete().method());
            hotRun(() -> new Incomplete().callSuper());
            // HotSpot's own tiers disagree on the message for these, and on the subclass for the last.
            hot(() -> thrown(() -> new Incomplete().nowAbstract()));
            hot(() -> thrown(() -> ((Before.Service) new Incomplete()).nowAbstract()));
            hot(() -> IncompatibleClassChangeError.class.isAssignableFrom(
                Class.forName(thrown(() -> ((Before.Service) new Incomplete()).clash()))));
            hotRun(() -> ((Before.Service) new Before.Quitter()).clash());
        }
    }

    public static class Shared {}

    public static class Provider {
        public static Shared field = new Shared();

        public static Shared make() {
            return field;
        }

        public static void offer(Acceptor acceptor) {
            acceptor.accept(field);
        }

        public void accept(Shared shared) {}
    }

    public interface Acceptor {
        void accept(Shared shared);
    }

    /** Has its own {@link Shared}, which differs from its provider's. */
    public static class Constrained implements Runnable {
        static class Sub extends Provider {
            @Override
            public void accept(Shared shared) {}
        }

        static class Implementor implements Acceptor {
            @Override
            public void accept(Shared shared) {}
        }

        @Override
        public void run() {
            once(() -> new Shared().getClass().getClassLoader().getName());
            hot(() -> Provider.make());
            hot(() -> Provider.field);
            once(() -> new Sub());
            once(() -> new Implementor() != null);
            onceRun(() -> Provider.offer(new Implementor()));
        }
    }

    /** Takes on the constraint first, and breaks it by loading later. */
    public static class ConstrainedLater implements Runnable {
        @Override
        public void run() {
            once(() -> Provider.make() != null);
            once(() -> new Shared());
        }
    }

    static class Nest {
        private static int secret = 7;

        public static class Member implements Runnable {
            @Override
            public void run() {
                hot(() -> secret);
                once(() -> Member.class.getNestHost());
            }
        }
    }

    static byte[] broken(String name) {
        if (!name.startsWith("linkage.Before")) {
            return name.endsWith("Circle") ? classBytes(name) : null;
        }
        byte[] bytes = classBytes(name.replace("Before", "Broken"));
        return bytes == null ? new byte[0] : Loader.replace(bytes, "Broken", "Before");
    }

    public static void main(String[] args) throws Exception {
        Loader library = new Loader("library", ClassLoader.getSystemClassLoader(), Linkage::broken);
        Loader client = new Loader("client", library, name -> name.contains("$Client") ? classBytes(name) : null);
        ((Runnable) client.create("linkage.Linkage$Client")).run();
        once(() -> library.loadClass("linkage.Linkage$Circle"));

        Provider.make();
        for (String name : List.of("linkage.Linkage$Constrained", "linkage.Linkage$ConstrainedLater")) {
            ((Runnable) Loader.copying("own", name, "linkage.Linkage$Shared").create(name)).run();
        }
        String member = "linkage.Linkage$Nest$Member";
        ((Runnable) Loader.copying("apart", member).create(member)).run();

        byte[] shared = classBytes(Shared.class.getName());
        Loader definer = Loader.copying("definer");
        once(() -> definer.define("Wrong", shared));
        once(() -> definer.define(null, shared));
        once(() -> definer.define(null, shared));
        once(() -> definer.define(null, Loader.replace(shared, "linkage/", "java/ab/")));
        once(() -> all(definer.loaded("java.lang.Object"), definer.loaded("java.util.Timer"), definer.loaded("a/b")));
        for (String name : List.of("", "a/b", "[", "[V", "[I", "[[Ljava.lang.String;", "[LAbsent;", "int",
            "Ljava.A;")) {
            once(() -> Class.forName(name));
            once(() -> Class.forName(name, false, null));
        }
    }
}
