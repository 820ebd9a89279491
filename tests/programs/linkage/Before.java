package linkage;

/** A library as its client was compiled against it. The client then runs against {@link Broken}. */
public final class Before {
    private Before() {}

    public static class Members {
        public static int goneField;
        public static int nowInstance;
        public static int nowFinal;
        public static int nowPrivate;
        public int nowStatic;
        public int nowFinalInstance;
        public int nowProtected;
        public int retyped;

        public Members() {}

        public Members(int gone) {}

        public Members(long nowPrivate) {}

        public static void goneMethod(int a, String[] b) {}

        public static void nowInstance() {}

        public static void nowPackage() {}

        public static void nowProtected() {}

        public void nowStatic() {}

        public void nowPrivate() {}

        public void nowNative() {}
    }

    public static class Gone {}

    public static class NowAbstract {}

    public static class NowInterface {
        public static void call() {}
    }

    public interface NowClass {
        static void call() {}

        void method();
    }

    public static class NowPackage {}

    public static class NowFinal {}

    public static class NowSealed {}

    public static class FinalMethod {
        public void method() {}
    }

    public static class Circular {}

    public static class Base {
        public void method() {}
    }

    public interface Service {
        default void nowAbstract() {}

        default void clash() {}
    }

    public interface Other {}

    public static class Quitter implements Service {}

    public static class NoLongerBase extends Base {}
}
