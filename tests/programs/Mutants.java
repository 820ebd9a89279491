import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.function.IntSupplier;
import java.util.function.UnaryOperator;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassVisitor;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Label;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;
import support.Check;
import support.Loader;

/**
 * Damages methods an instruction at a time, and runs hot whatever the verifier still accepts. The arguments, if any, are
 * the first seed and the number of seeds.
 */
public class Mutants implements Opcodes {
    static final String SIGNATURE = "(IJLjava/lang/Object;[I)J";
    static final Error OUT_OF_FUEL = new Error();
    static int fuel;

    public static class Box implements IntSupplier {
        public static Object shared;
        public int number;
        public double real;
        public Box next;

        public Box(int number) {
            this.number = number;
        }

        @Override
        public int getAsInt() {
            return number;
        }
    }

    public static class Crate extends Box {
        public long weight = 7;

        public Crate(int number) {
            super(number);
        }

        @Override
        public int getAsInt() {
            return 100 / number;
        }
    }

    static class Originals {
        static long loops(int a, long b, Object o, int[] v) {
            int sum = 0;
            for (int i = 0; i < v.length; i++) {
                for (int j = i; j >= 0; j -= 2) {
                    sum += v[j] * a;
                }
                v[i] = sum >> 3;
                b += sum;
            }
            return b ^ sum;
        }

        static long objects(int a, long b, Object o, int[] v) {
            Box head = new Box(a);
            Box other = a > 2 ? new Crate(v[1]) : head;
            for (int i = 0; i < 3; i++) {
                Box box = new Box(i + other.number++);
                box.next = head;
                box.real = head.real + b;
                head = box;
            }
            Box.shared = a == 5 ? head : o;
            return head.next.getAsInt() + (long) head.real + (other instanceof Crate c ? c.weight : other.number);
        }

        static long handlers(int a, long b, Object o, int[] v) {
            Box box = new Box(1);
            try {
                box.number = v[a];
                try {
                    b /= a;
                    box = (Box) o;
                } catch (ClassCastException e) {
                    b += box.number;
                }
                a += ((IntSupplier) box).getAsInt();
            } catch (ArithmeticException | NullPointerException e) {
                a--;
            } finally {
                v[0] += a;
            }
            return a + b + box.number;
        }

        static long locks(int a, long b, Object o, int[] v) {
            Box box = new Box(a);
            synchronized (box) {
                box.number += v[a];
                synchronized (v) {
                    b += 60 / a;
                }
            }
            return b + box.number;
        }

        static long switches(int a, long b, Object o, int[] v) {
            double d = a;
            float f = b;
            for (int element : v) {
                switch (element + a) {
                    case 0 -> d /= f;
                    case 1 -> f -= (float) d;
                    case 2 -> b <<= element;
                    case 3 -> a = (byte) (a * 77);
                    default -> b += d < f ? (char) a : (int) d % 5;
                }
            }
            return b + (long) d + (int) f;
        }

        static long arrays(int a, long b, Object o, int[] v) {
            Object[] things = a > 1 ? new Box[3] : new Object[2];
            long[] longs = new long[4];
            byte[] bytes = new byte[a + 2];
            things[1] = o;
            for (int i = 1; i < bytes.length; i++) {
                bytes[i] = (byte) (bytes[i - 1] + v[i]);
                longs[i & 3] += bytes[i] * b++;
            }
            return longs[a & 3] + things.length + (things[a & 1] == null ? 0 : longs[1]);
        }
    }

    record Step(int opcode, Object... operands) {}

    record Handler(Label start, Label end, Label target, String type) {}

    /** The instructions of one method. A label is a step whose opcode is negative. */
    static class Listing extends MethodVisitor {
        final List<Step> steps = new ArrayList<>();
        final List<Handler> handlers = new ArrayList<>();

        Listing() {
            super(ASM9);
        }

        void add(int opcode, Object... operands) {
            steps.add(new Step(opcode, operands));
        }

        @Override
        public void visitLabel(Label label) {
            add(-1, label);
        }

        @Override
        public void visitInsn(int opcode) {
            add(opcode);
        }

        @Override
        public void visitIntInsn(int opcode, int operand) {
            add(opcode, operand);
        }

        @Override
        public void visitVarInsn(int opcode, int local) {
            add(opcode, local);
        }

        @Override
        public void visitIincInsn(int local, int amount) {
            add(IINC, local, amount);
        }

        @Override
        public void visitTypeInsn(int opcode, String type) {
            add(opcode, type);
        }

        @Override
        public void visitFieldInsn(int opcode, String owner, String name, String type) {
            add(opcode, owner, name, type);
        }

        @Override
        public void visitMethodInsn(int opcode, String owner, String name, String type, boolean isInterface) {
            add(opcode, owner, name, type);
        }

        @Override
        public void visitJumpInsn(int opcode, Label target) {
            add(opcode, target);
        }

        @Override
        public void visitTableSwitchInsn(int low, int high, Label otherwise, Label... cases) {
            add(TABLESWITCH, otherwise, cases);
        }

        @Override
        public void visitTryCatchBlock(Label start, Label end, Label target, String type) {
            handlers.add(new Handler(start, end, target, type));
        }
    }

    public static void burn() {
        if (--fuel < 0) {
            throw OUT_OF_FUEL;
        }
    }

    static List<Listing> originals() {
        List<Listing> listings = new ArrayList<>();
        byte[] bytes = Check.classBytes(Originals.class.getName());
        // ASM refuses a version that is newer than itself.
        bytes[7] = 61;
        new ClassReader(bytes).accept(new ClassVisitor(ASM9) {
            @Override
            public MethodVisitor visitMethod(int access, String name, String type, String generic, String[] thrown) {
                Listing listing = new Listing();
                return type.equals(SIGNATURE) && listings.add(listing) ? listing : null;
            }
        }, ClassReader.SKIP_DEBUG);
        return listings;
    }

    static void damage(List<Step> steps, Random random) {
        int at = random.nextInt(steps.size() - 1);
        Step step = steps.get(at);
        Step other = steps.get(random.nextInt(steps.size()));
        List<Step> alike = steps.stream().filter(it -> Math.abs(it.opcode - step.opcode) < 5).toList();
        int kind = random.nextInt(8);
        if (step.opcode < 0 || kind == 0) {
            // A label must stay single, so it can only move.
            steps.add(Math.max(0, Math.min(steps.size() - 1, at + random.nextInt(13) - 6)), steps.remove(at));
        } else if (kind == 1) {
            steps.remove(at);
        } else if (kind == 2) {
            Collections.swap(steps, at, at + 1);
        } else if (kind == 3) {
            steps.add(at, other.opcode < 0 ? new Step(GOTO, other.operands) : other);
        } else if (kind == 4) {
            steps.set(at, new Step(POP + random.nextInt(LXOR - POP)));
        } else if (kind == 5 && other.opcode < 0) {
            steps.addAll(at, List.of(new Step(ILOAD, 0), new Step(IFEQ + random.nextInt(6), other.operands)));
        } else {
            steps.set(at, alike.get(random.nextInt(alike.size())));
        }
    }

    static void emit(MethodVisitor code, Step step, UnaryOperator<Label> fresh) {
        int opcode = step.opcode;
        Object[] with = step.operands;
        if (with.length == 0) {
            code.visitInsn(opcode);
        } else if (opcode < 0) {
            code.visitLabel(fresh.apply((Label) with[0]));
        } else if (with[0] instanceof Label target) {
            code.visitMethodInsn(INVOKESTATIC, "Mutants", "burn", "()V", false);
            if (opcode == TABLESWITCH) {
                Label[] cases = Arrays.stream((Label[]) with[1]).map(fresh).toArray(Label[]::new);
                code.visitTableSwitchInsn(0, cases.length - 1, fresh.apply(target), cases);
            } else {
                code.visitJumpInsn(opcode, fresh.apply(target));
            }
        } else if (opcode == IINC) {
            code.visitIincInsn((int) with[0], (int) with[1]);
        } else if (opcode >= GETSTATIC && opcode <= PUTFIELD) {
            code.visitFieldInsn(opcode, (String) with[0], (String) with[1], (String) with[2]);
        } else if (with.length == 3) {
            code.visitMethodInsn(
                opcode, (String) with[0], (String) with[1], (String) with[2], opcode == INVOKEINTERFACE);
        } else if (opcode >= ILOAD && opcode <= ASTORE) {
            code.visitVarInsn(opcode, (int) with[0]);
        } else {
            if (opcode == NEWARRAY || opcode == ANEWARRAY) {
                code.visitIntInsn(BIPUSH, 100);
                code.visitInsn(IREM);
            }
            if (with[0] instanceof String type) {
                code.visitTypeInsn(opcode, type);
            } else {
                code.visitIntInsn(opcode, (int) with[0]);
            }
        }
    }

    /** Every mutant ends, since each jump burns fuel and each handler lies after the code that it covers. */
    static byte[] mutant(Listing original, Random random) {
        List<Step> steps = new ArrayList<>(original.steps);
        for (int count = 1 + random.nextInt(2); count > 0; count--) {
            damage(steps, random);
        }
        boolean hasFrames = random.nextBoolean();
        ClassWriter writer = new ClassWriter(hasFrames ? ClassWriter.COMPUTE_FRAMES : 0);
        writer.visit(hasFrames ? V17 : V1_5, ACC_PUBLIC, "Mutant", null, "java/lang/Object", null);
        MethodVisitor code = writer.visitMethod(ACC_PUBLIC | ACC_STATIC, "run", SIGNATURE, null, null);
        List<Object> places = steps.stream().map(it -> it.opcode < 0 ? it.operands[0] : it).toList();
        Label[] labels = steps.stream().map(it -> new Label()).toArray(Label[]::new);
        UnaryOperator<Label> fresh = label -> labels[places.indexOf(label)];
        for (Handler it : original.handlers) {
            int end = places.indexOf(it.end);
            if (places.indexOf(it.start) < end && end <= places.indexOf(it.target)) {
                code.visitTryCatchBlock(fresh.apply(it.start), fresh.apply(it.end), fresh.apply(it.target), it.type);
            }
        }
        steps.forEach(step -> emit(code, step, fresh));
        code.visitMaxs(12, 16);
        return writer.toByteArray();
    }

    static long run(MethodHandle method) {
        long hash = 0;
        for (int round = 0; round < Check.REPEATS; round++) {
            // The last rounds take paths that compiled code has not seen.
            int a = round < Check.REPEATS - 30 ? 1 + round % 3 : round % 10 - 1;
            int[] values = {3, a, 0, -2, 1, round & 1, 9, 2};
            Object object = a == 4 ? null : a == 6 ? "text" : a == 2 ? new Crate(a) : new Box(a);
            fuel = 100;
            try {
                hash = hash * 31 + (long) method.invokeExact(a, 1000L - round, object, values);
            } catch (Throwable e) {
                hash = hash * 31 + e.getClass().getName().hashCode();
            }
            hash = hash * 31 + Arrays.hashCode(values);
        }
        return hash;
    }

    static String outcome(Listing original, Random random) throws IllegalAccessException {
        byte[] bytes;
        try {
            bytes = mutant(original, random);
        } catch (RuntimeException | AssertionError e) {
            return "has no stack maps";
        }
        try {
            Class<?> mutant = Loader.copying("mutants").define("Mutant", bytes);
            long hash = run(MethodHandles.lookup().unreflect(mutant.getDeclaredMethods()[0]));
            // VMs may differ on what unlocking the wrong object leaves locked.
            return original.steps.stream().anyMatch(it -> it.opcode == MONITORENTER) ? "ran" : Long.toHexString(hash);
        } catch (VerifyError | ClassFormatError e) {
            return "refused";
        }
    }

    public static void main(String[] args) throws Exception {
        int first = args.length > 0 ? Integer.parseInt(args[0]) : 0;
        int count = args.length > 1 ? Integer.parseInt(args[1]) : 300;
        List<Listing> originals = originals();
        for (int seed = first; seed < first + count; seed++) {
            Random random = new Random(seed * 0x9e3779b97f4a7c15L);
            System.out.println(seed + " " + outcome(originals.get(seed % originals.size()), random));
        }
    }
}
