import static support.Check.all;
import static support.Check.once;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.Random;
import java.util.stream.LongStream;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Label;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import support.Check;
import support.Loader;

/**
 * Generates methods from seeds and runs them hot: arithmetic, branches, loops, handlers, locks, calls, and objects that
 * may or may not escape. The arguments, if any, are the first seed and the number of seeds.
 */
public class RandomCode implements Opcodes {
    static final Type[] TYPES = {Type.INT_TYPE, Type.LONG_TYPE, Type.FLOAT_TYPE, Type.DOUBLE_TYPE};
    static final long[] CONSTANTS =
        {0, 1, -1, 2, 3, 7, 8, 31, 32, 64, 255, -128, 65536, Integer.MIN_VALUE, Long.MAX_VALUE};
    static final String CELL = "RandomCode$Cell";
    static final String SIGNATURE = "(IJL" + CELL + ";)J";
    static final int METHODS = 3;
    /** Locals: the arguments, three variables of each type, two cells, two arrays, then counters and locks. */
    static final int CELL_ARGUMENT = 3;
    static final int VARIABLES = 4;
    static final int CELLS = VARIABLES + 24;
    static final int ARRAYS = CELLS + 2;
    static final int SCRATCH = ARRAYS + 2;

    public static class Cell {
        public static Cell shared;
        public int f0;
        public long f1;
        public float f2;
        public double f3;
        public Cell next = this;

        public static long fold(long hash, double value) {
            return hash * 31 + Double.doubleToLongBits(value);
        }
    }

    final Random random;
    MethodVisitor code;
    int method;

    RandomCode(long seed) {
        random = new Random(seed * 0x9e3779b97f4a7c15L);
    }

    int pick(int bound) {
        return random.nextInt(bound);
    }

    int oneOf(int... choices) {
        return choices[pick(choices.length)];
    }

    int variable(int type) {
        return VARIABLES + 6 * type + 2 * pick(3);
    }

    void convert(int from, int to) {
        if (from != to) {
            code.visitInsn(I2L + 3 * from + (to < from ? to : to - 1));
        }
    }

    void constant(int type, long value) {
        code.visitLdcInsn(all((int) value, value, value / 2f, value / 2.0)[type]);
    }

    void field(int opcode, int type) {
        code.visitFieldInsn(opcode, CELL, "f" + type, TYPES[type].getDescriptor());
    }

    void newCell() {
        code.visitTypeInsn(NEW, CELL);
        code.visitInsn(DUP);
        code.visitMethodInsn(INVOKESPECIAL, CELL, "<init>", "()V", false);
    }

    void cell() {
        switch (pick(8)) {
            case 0 -> newCell();
            case 1 -> code.visitVarInsn(ALOAD, CELL_ARGUMENT);
            case 2 -> {
                cell();
                code.visitFieldInsn(GETFIELD, CELL, "next", "L" + CELL + ";");
            }
            default -> code.visitVarInsn(ALOAD, CELLS + pick(2));
        }
    }

    void element(int depth) {
        code.visitVarInsn(ALOAD, ARRAYS + pick(2));
        expression(0, depth - 1);
        constant(0, oneOf(3, 3, 3, 3, 3, 3, 7));
        code.visitInsn(IAND);
    }

    void expression(int type, int depth) {
        switch (depth <= 0 ? pick(4) : 3 + pick(10)) {
            case 0 -> constant(type, CONSTANTS[pick(CONSTANTS.length)]);
            case 1, 2 -> code.visitVarInsn(ILOAD + type, variable(type));
            case 3 -> {
                cell();
                field(GETFIELD, type);
            }
            case 4 -> {
                int from = pick(4);
                expression(from, depth - 1);
                convert(from, type);
                code.visitInsn(type == 0 ? oneOf(I2B, I2C, I2S, INEG, NOP) : oneOf(INEG + type, NOP));
            }
            case 5 -> {
                element(depth);
                code.visitInsn(IALOAD);
                convert(0, type);
            }
            case 6 -> branch(depth - 1, () -> expression(type, depth - 1));
            case 7 -> {
                int shifted = pick(2);
                expression(shifted, depth - 1);
                expression(0, depth - 1);
                code.visitInsn(oneOf(ISHL, ISHR, IUSHR) + shifted);
                convert(shifted, type);
            }
            case 8 -> {
                expression(type, depth - 1);
                code.visitInsn(TYPES[type].getSize() == 1 ? DUP : DUP2);
                code.visitVarInsn(ISTORE + type, variable(type));
            }
            default -> {
                expression(type, depth - 1);
                expression(type, depth - 1);
                boolean isLogic = type < 2 && pick(3) == 0;
                int arithmetic = pick(10) == 0 ? oneOf(IDIV, IREM) : oneOf(IADD, ISUB, IMUL);
                code.visitInsn(type + (isLogic ? oneOf(IAND, IOR, IXOR) : arithmetic));
            }
        }
    }

    /** Jumps on a condition, which now and then holds only after the method is compiled. */
    void jump(int depth, Label target) {
        int type = pick(6);
        if (type == 4) {
            code.visitVarInsn(ILOAD, 0);
            constant(0, Check.REPEATS + pick(Check.REPEATS));
            code.visitJumpInsn(IF_ICMPGT, target);
        } else if (type == 5) {
            cell();
            cell();
            code.visitJumpInsn(IF_ACMPEQ, target);
        } else {
            expression(type, depth);
            expression(type, depth);
            code.visitInsn(type == 0 ? NOP : type == 1 ? LCMP : FCMPL + 2 * (type - 2) + pick(2));
            code.visitJumpInsn((type == 0 ? IF_ICMPEQ : IFEQ) + pick(6), target);
        }
    }

    void branch(int depth, Runnable arm) {
        Label otherwise = new Label();
        Label end = new Label();
        jump(depth, otherwise);
        arm.run();
        code.visitJumpInsn(GOTO, end);
        code.visitLabel(otherwise);
        arm.run();
        code.visitLabel(end);
    }

    void loop(int depth) {
        Label top = new Label();
        Label end = new Label();
        int counter = SCRATCH + depth;
        constant(0, pick(2));
        code.visitVarInsn(ISTORE, counter);
        code.visitLabel(top);
        code.visitVarInsn(ILOAD, counter);
        constant(0, 2 + pick(4));
        code.visitJumpInsn(IF_ICMPGE, end);
        code.visitVarInsn(ALOAD, ARRAYS + pick(2));
        code.visitVarInsn(ILOAD, counter);
        code.visitInsn(IALOAD);
        code.visitVarInsn(ISTORE, variable(0));
        block(depth - 1);
        if (pick(3) == 0) {
            jump(1, end);
        }
        code.visitIincInsn(counter, 1);
        code.visitJumpInsn(GOTO, top);
        code.visitLabel(end);
    }

    /** Runs the body under a handler. Entries are added innermost first, as the table's order needs. */
    void guarded(String type, Runnable body, Runnable afterBody, Runnable handler) {
        Label[] labels = {new Label(), new Label(), new Label(), new Label()};
        code.visitLabel(labels[0]);
        body.run();
        code.visitLabel(labels[1]);
        code.visitTryCatchBlock(labels[0], labels[1], labels[2], type);
        afterBody.run();
        code.visitJumpInsn(GOTO, labels[3]);
        code.visitLabel(labels[2]);
        handler.run();
        code.visitLabel(labels[3]);
    }

    void locked(int depth) {
        Runnable unlock = () -> {
            code.visitVarInsn(ALOAD, SCRATCH + depth);
            code.visitInsn(MONITOREXIT);
        };
        cell();
        code.visitInsn(DUP);
        code.visitVarInsn(ASTORE, SCRATCH + depth);
        code.visitInsn(MONITORENTER);
        guarded(null, () -> block(depth - 1), unlock, () -> {
            unlock.run();
            code.visitInsn(ATHROW);
        });
    }

    void choice(int depth) {
        Label[] cases = {new Label(), new Label(), new Label()};
        Label end = new Label();
        expression(0, 1);
        constant(0, 5);
        code.visitInsn(IREM);
        code.visitTableSwitchInsn(-1, 1, end, cases);
        for (Label label : cases) {
            code.visitLabel(label);
            statement(depth - 1);
            if (random.nextBoolean()) {
                code.visitJumpInsn(GOTO, end);
            }
        }
        code.visitLabel(end);
    }

    void statement(int depth) {
        int type = pick(4);
        switch (pick(depth <= 0 ? 8 : 15)) {
            case 0, 1 -> {
                cell();
                expression(type, 2);
                field(PUTFIELD, type);
            }
            case 2 -> {
                element(2);
                expression(0, 2);
                code.visitInsn(IASTORE);
            }
            case 3 -> {
                cell();
                code.visitVarInsn(ASTORE, CELLS + pick(2));
            }
            case 4 -> {
                cell();
                cell();
                code.visitFieldInsn(PUTFIELD, CELL, "next", "L" + CELL + ";");
            }
            case 8, 9 -> branch(1, () -> block(depth - 1));
            case 10 -> loop(depth);
            case 11 -> guarded("java/lang/RuntimeException", () -> block(depth - 1), () -> {}, () ->
                code.visitInsn(POP));
            case 12 -> locked(depth);
            case 13 -> choice(depth);
            case 14 -> call();
            default -> {
                expression(type, 3);
                code.visitVarInsn(ISTORE + type, variable(type));
            }
        }
    }

    void call() {
        if (method == 0) {
            cell();
            code.visitFieldInsn(PUTSTATIC, CELL, "shared", "L" + CELL + ";");
            return;
        }
        code.visitVarInsn(ILOAD, 0);
        expression(1, 1);
        cell();
        code.visitMethodInsn(INVOKESTATIC, "Generated", "m" + pick(method), SIGNATURE, false);
        code.visitVarInsn(LSTORE, variable(1));
    }

    void block(int depth) {
        for (int count = 1 + pick(3); count > 0; count--) {
            statement(depth);
        }
    }

    void body() {
        for (int slot = 0; slot < 12; slot++) {
            code.visitVarInsn(ILOAD + slot % 2, slot % 2);
            convert(slot % 2, slot / 3);
            code.visitVarInsn(ISTORE + slot / 3, VARIABLES + 2 * slot);
        }
        for (int slot = 0; slot < 2; slot++) {
            newCell();
            code.visitVarInsn(ASTORE, CELLS + slot);
            constant(0, 4 + 4 * slot);
            code.visitIntInsn(NEWARRAY, T_INT);
            code.visitVarInsn(ASTORE, ARRAYS + slot);
        }
        guarded("java/lang/IndexOutOfBoundsException", () -> block(1 + method), () -> {}, () -> code.visitInsn(POP));
        block(1 + method);
        code.visitVarInsn(LLOAD, variable(1));
        for (int part = 0; part < 4 + 4 * method; part++) {
            expression(part % 4, 0);
            convert(part % 4, 3);
            code.visitMethodInsn(INVOKESTATIC, CELL, "fold", "(JD)J", false);
        }
        code.visitInsn(LRETURN);
    }

    /** The class has no stack maps, so it is also a test of the inferring verifier. */
    byte[] generate() {
        ClassWriter writer = new ClassWriter(0);
        writer.visit(V1_5, ACC_PUBLIC, "Generated", null, "java/lang/Object", null);
        for (method = 0; method < METHODS; method++) {
            code = writer.visitMethod(ACC_PUBLIC | ACC_STATIC, "m" + method, SIGNATURE, null, null);
            body();
            code.visitMaxs(40, SCRATCH + METHODS + 1);
        }
        return writer.toByteArray();
    }

    static long run(long seed) throws Throwable {
        Class<?> generated = Loader.copying("generated").define("Generated", new RandomCode(seed).generate());
        MethodType type = MethodType.methodType(long.class, int.class, long.class, Cell.class);
        MethodHandle entry = MethodHandles.publicLookup().findStatic(generated, "m" + (METHODS - 1), type);
        Cell cell = new Cell();
        Cell.shared = cell;
        long hash = seed;
        for (int i = 0; i < 2 * Check.REPEATS + 20; i++) {
            try {
                hash = 31 * hash + (long) entry.invokeExact(i, hash >> i % 64, cell);
            } catch (ArithmeticException | IndexOutOfBoundsException e) {
                hash = 31 * hash + e.getMessage().hashCode();
            }
            hash = Cell.fold(hash + cell.f0 + cell.next.f1 + Cell.shared.f0, cell.f2 + cell.f3);
        }
        return hash;
    }

    public static void main(String[] args) {
        long first = args.length > 0 ? Long.parseLong(args[0]) : 0;
        long count = args.length > 1 ? Long.parseLong(args[1]) : 40;
        LongStream.range(first, first + count).forEach(seed -> once(() -> all(seed, run(seed))));
    }
}
