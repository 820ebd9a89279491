package linkage;

/** {@link Before} after every kind of incompatible change. It is loaded under that name. */
public final class Broken {
    private Broken() {}

    public static class Members {
        public static final int nowFinal = Integer.parseInt("1");
        public static int nowStatic;
        private static int nowPrivate;
        public final int nowFinalInstance = nowPrivate;
        public int nowInstance;
        public long retyped;
        protected int nowProtected;

        public Members() {}

        private Members(long nowPrivate) {}

        public static void nowStatic() {}

        protected static void nowProtected() {}

        static void nowPackage() {}

        public void nowInstance() {}

        public native void nowNative();

        private void nowPrivate() {}
    }

    public abstract static class NowAbstract {}

    public interface NowInterface {
        static void call() {}
    }

    public static class NowClass {
        public static void call() {}

        public void method() {}
    }

    static class NowPackage {}

    public static final class NowFinal {}

    public static sealed class NowSealed {}

    public static final class Permitted extends NowSealed {}

    public static class FinalMethod {
        public final void method() {}
    }

    public static class Circular extends Linkage.Circle {}

    public abstract static class Base {
        public abstract void method();
    }

    public interface Service {
        void nowAbstract();

        default void clash() {}
    }

    public interface Other {
        default void clash() {}
    }

    public static class Quitter {}

    public static class NoLongerBase {}
}
