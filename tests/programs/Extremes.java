import static support.Check.once;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.util.Collections;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Label;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import support.Check;
import support.Loader;

/** Runs methods near the limits of the class-file format: huge frames, deep stacks, long jumps and many arguments. */
public class Extremes implements Opcodes {
    static final String NAME = "Generated";
    static final String MANY = "(" + "IDLjava/lang/Object;FJ".repeat(36) + ")J";

    public static long mix(long hash, Object value) {
        return hash * 31 + value.hashCode();
    }

    public static long mixBelow(Object value, long hash) {
        return mix(hash, value);
    }

    static void box(MethodVisitor code, String type, String descriptor) {
        String owner = "java/lang/" + type;
        code.visitMethodInsn(INVOKESTATIC, owner, "valueOf", "(" + descriptor + ")L" + owner + ";", false);
    }

    static void method(ClassWriter writer, int access, String name, String descriptor, Consumer<MethodVisitor> body) {
        MethodVisitor code = writer.visitMethod(ACC_PUBLIC | ACC_STATIC | access, name, descriptor, null, null);
        body.accept(code);
        code.visitInsn(LRETURN);
        code.visitMaxs(0, 0);
    }

    /** Recurses as deep as its argument says, with an object and a counter in its last locals. */
    static void hugeFrame(MethodVisitor code, int locals) {
        Label done = new Label();
        code.visitVarInsn(ILOAD, 0);
        code.visitVarInsn(ISTORE, locals - 1);
        code.visitIincInsn(locals - 1, -30000);
        code.visitVarInsn(ILOAD, locals - 1);
        box(code, "Integer", "I");
        code.visitVarInsn(ASTORE, locals - 2);
        code.visitInsn(LCONST_1);
        code.visitVarInsn(ILOAD, 0);
        code.visitJumpInsn(IFEQ, done);
        code.visitVarInsn(ILOAD, 0);
        code.visitInsn(ICONST_1);
        code.visitInsn(ISUB);
        code.visitMethodInsn(INVOKESTATIC, NAME, "run", "(I)J", false);
        code.visitInsn(LADD);
        code.visitLabel(done);
        code.visitVarInsn(ALOAD, locals - 2);
        code.visitMethodInsn(INVOKESTATIC, "Extremes", "mix", "(JLjava/lang/Object;)J", false);
    }

    /** Allocates above hundreds of constants, copies of a local and new objects, and then folds them all. */
    static void deepStack(MethodVisitor code) {
        int groups = 300;
        for (int group = 0; group < groups; group++) {
            code.visitLdcInsn(group * 0x1_0000_0001L);
            code.visitVarInsn(ILOAD, 0);
            code.visitIincInsn(0, 1000);
            box(code, "Integer", "I");
            code.visitVarInsn(ILOAD, 0);
            code.visitInsn(I2D);
            code.visitInsn(ICONST_3);
            code.visitIntInsn(NEWARRAY, T_INT);
        }
        code.visitInsn(LCONST_0);
        for (int group = 0; group < groups; group++) {
            code.visitInsn(DUP2_X1);
            code.visitInsn(POP2);
            code.visitInsn(ARRAYLENGTH);
            code.visitInsn(I2L);
            code.visitInsn(LADD);
            code.visitInsn(L2D);
            code.visitInsn(DREM);
            code.visitInsn(D2L);
            code.visitMethodInsn(INVOKESTATIC, "Extremes", "mixBelow", "(Ljava/lang/Object;J)J", false);
            code.visitInsn(LXOR);
        }
    }

    /** A loop whose switch has thousands of cases, so that its jumps need four-byte offsets. */
    static void longJumps(MethodVisitor code, int keyStep) {
        Label top = new Label();
        Label next = new Label();
        Label[] cases = IntStream.range(0, 2000).mapToObj(index -> new Label()).toArray(Label[]::new);
        code.visitInsn(LCONST_0);
        code.visitVarInsn(LSTORE, 1);
        code.visitLabel(top);
        code.visitVarInsn(ILOAD, 0);
        code.visitIntInsn(SIPUSH, 331);
        code.visitInsn(IMUL);
        if (keyStep == 1) {
            code.visitTableSwitchInsn(-7, cases.length - 8, next, cases);
        } else {
            int[] keys = IntStream.range(-7, cases.length - 7).map(index -> index * keyStep).toArray();
            code.visitLookupSwitchInsn(next, keys, cases);
        }
        for (int index = 0; index < cases.length; index++) {
            code.visitLabel(cases[index]);
            code.visitVarInsn(LLOAD, 1);
            code.visitIntInsn(SIPUSH, index);
            code.visitInsn(I2L);
            code.visitInsn(LADD);
            code.visitInsn(DUP2);
            code.visitInsn(LADD);
            code.visitIntInsn(SIPUSH, -index);
            code.visitInsn(I2L);
            code.visitInsn(LXOR);
            code.visitVarInsn(LSTORE, 1);
            code.visitJumpInsn(GOTO, next);
        }
        code.visitLabel(next);
        code.visitIincInsn(0, -1);
        code.visitVarInsn(ILOAD, 0);
        code.visitJumpInsn(IFGE, top);
        code.visitVarInsn(LLOAD, 1);
    }

    static void passMany(MethodVisitor code) {
        for (int group = 0; group < 36; group++) {
            for (int conversion : new int[] {NOP, I2D, INVOKESTATIC, I2F, I2L}) {
                code.visitIincInsn(0, 1001);
                code.visitVarInsn(ILOAD, 0);
                if (conversion == INVOKESTATIC) {
                    box(code, "Integer", "I");
                } else {
                    code.visitInsn(conversion);
                }
            }
        }
        code.visitMethodInsn(INVOKESTATIC, NAME, "takeMany", MANY, false);
    }

    /** Returns the last of 254 arguments. */
    public static final MethodHandle LAST =
        MethodHandles.dropArguments(MethodHandles.identity(int.class), 0, Collections.nCopies(253, int.class));

    static void passManyToHandle(MethodVisitor code, String invoker) {
        code.visitFieldInsn(GETSTATIC, "Extremes", "LAST", Type.getDescriptor(MethodHandle.class));
        for (int argument = 0; argument < 254; argument++) {
            code.visitVarInsn(ILOAD, 0);
        }
        String descriptor = LAST.type().descriptorString();
        code.visitMethodInsn(INVOKEVIRTUAL, Type.getInternalName(MethodHandle.class), invoker, descriptor, false);
        code.visitInsn(I2L);
    }

    /** With its receiver the call has 256 slots, so it verifies but does not link. */
    static void passTooMany(MethodVisitor code) {
        code.visitInsn(ACONST_NULL);
        for (int argument = 0; argument < 255; argument++) {
            code.visitVarInsn(ILOAD, 0);
        }
        code.visitMethodInsn(INVOKEVIRTUAL, "java/lang/Object", "absent", "(" + "I".repeat(255) + ")J", false);
    }

    static void takeMany(MethodVisitor code) {
        int[] loads = {ILOAD, DLOAD, ALOAD, FLOAD, LLOAD};
        String[][] boxes = {{"Integer", "I"}, {"Double", "D"}, null, {"Float", "F"}, {"Long", "J"}};
        code.visitInsn(LCONST_0);
        for (int argument = 0, slot = 0; argument < 36 * loads.length; argument++) {
            int load = loads[argument % loads.length];
            String[] box = boxes[argument % loads.length];
            code.visitVarInsn(load, slot);
            if (box != null) {
                box(code, box[0], box[1]);
            }
            code.visitMethodInsn(INVOKESTATIC, "Extremes", "mix", "(JLjava/lang/Object;)J", false);
            slot += load == DLOAD || load == LLOAD ? 2 : 1;
        }
    }

    static MethodHandle generate(int access, Consumer<MethodVisitor> body) throws ReflectiveOperationException {
        ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);
        // This version is checked against stack maps, and has its types inferred where it lacks them.
        writer.visit(V1_6, ACC_PUBLIC, NAME, null, "java/lang/Object", null);
        method(writer, access, "run", "(I)J", body);
        method(writer, 0, "takeMany", MANY, Extremes::takeMany);
        Class<?> generated =
            new Loader("extremes", Extremes.class.getClassLoader(), name -> null).define(NAME, writer.toByteArray());
        return MethodHandles.publicLookup().findStatic(generated, "run", MethodType.methodType(long.class, int.class));
    }

    static void repeat(MethodHandle run, int largestArgument) {
        once(() -> {
            long hash = 0;
            for (int call = 0; call < 300; call++) {
                hash = hash * 31 + (long) run.invokeExact(call % (largestArgument + 1));
            }
            return hash;
        });
    }

    static void overflow(MethodHandle run) {
        once(() -> {
            try {
                return (long) run.invokeExact(Integer.MAX_VALUE);
            } catch (StackOverflowError error) {
                Class<?> owner = MethodHandles.reflectAs(Method.class, run).getDeclaringClass();
                return "overflowed, and holds the lock: " + Thread.holdsLock(owner);
            }
        });
    }

    public static void main(String[] args) throws ReflectiveOperationException {
        for (int locals : new int[] {300, 600, 30000}) {
            for (int access : new int[] {0, ACC_SYNCHRONIZED}) {
                MethodHandle run = generate(access, code -> hugeFrame(code, locals));
                overflow(run);
                repeat(run, 1);
                overflow(run);
            }
        }
        repeat(generate(0, Extremes::deepStack), 5);
        repeat(generate(0, code -> longJumps(code, 1)), 9);
        repeat(generate(0, code -> longJumps(code, 662)), 9);
        repeat(generate(0, Extremes::passMany), 5);
        repeat(generate(0, code -> passManyToHandle(code, "invokeExact")), 5);
        repeat(generate(0, code -> passManyToHandle(code, "invoke")), 5);
        MethodHandle tooMany = generate(0, Extremes::passTooMany);
        Check.hot(() -> Check.thrown(() -> tooMany.invoke(1)));
    }
}
