/** Methods for the snapshot tests. Those named opaque are never inlined. */
final class Samples {
    private Samples() {}

    static Object kept;

    static void opaque() {}

    static void opaque(Object object) {}

    interface Shape {
        int sides();
    }

    static final class Square implements Shape {
        @Override
        public int sides() {
            return 4;
        }
    }

    static final class Triangle implements Shape {
        @Override
        public int sides() {
            return 3;
        }
    }

    static final class Cell {
        int value;
        volatile int flag;
        Cell next;

        synchronized void add(int amount) {
            value += amount;
        }

        boolean isSmall() {
            return value < 10;
        }
    }

    static final class Finalizable {}

    static final class Unloaded {}

    static final class Uninitialized {
        static int count;
    }

    static int folds(int x) {
        int six = 6;
        return (x + 1 + six - 7) * 8 + (x & 0xff) / 256;
    }

    static int dividesByConstant(int x) {
        return x / 7;
    }

    static int divides(int x, int y) {
        return x / y;
    }

    static double addsZero(double x) {
        return x + 0.0;
    }

    static int loadsTwice(Cell cell) {
        return cell.value + cell.value;
    }

    static int loadsAroundStore(Cell cell, Cell other) {
        int first = cell.value;
        other.value = 1;
        return first + cell.value;
    }

    static int loadsAroundVolatile(Cell cell) {
        return cell.value + cell.flag + cell.value;
    }

    static int element(int[] values, int index) {
        return values[index];
    }

    static int testsThenCasts(Object object) {
        return object instanceof Cell ? ((Cell) object).value : 0;
    }

    static int branches(int x) {
        if (x < 0) {
            opaque();
        }
        return x;
    }

    static void branchesOnInlinedTest(Cell cell) {
        if (cell.isSmall()) {
            opaque();
        }
    }

    static int chooses(int x, int y) {
        return x < y ? x + 1 : y;
    }

    static int sides(Shape shape) {
        return shape.sides();
    }

    static int catches() {
        try {
            opaque();
            return 0;
        } catch (IllegalStateException e) {
            return 1;
        }
    }

    static Object usesUnloaded() {
        return new Unloaded();
    }

    static int usesUninitialized() {
        return Uninitialized.count + Uninitialized.count;
    }

    static int keepsLocal(int x, int y) {
        Cell cell = new Cell();
        cell.add(x);
        cell.add(100 / y);
        return cell.value;
    }

    static int escapesRarely(int x) {
        Cell cell = new Cell();
        cell.value = x;
        if (x == 0) {
            kept = cell;
        }
        return cell.value;
    }

    static Cell cellOf(int value) {
        Cell cell = new Cell();
        cell.value = value;
        return cell;
    }

    static int mergesObjects(int x, int y) {
        Cell cell = x < 0 ? cellOf(x) : cellOf(100 / y);
        return cell.value;
    }

    static boolean mergesWithItself(boolean same) {
        Cell first = cellOf(1);
        Cell second = same ? first : cellOf(2);
        return first == second;
    }

    static void escapes(Cell next) {
        Cell cell = new Cell();
        cell.value = 0;
        cell.next = next;
        opaque(cell);
        cell.next = next;
    }

    static void finalizes() {
        Object unused = new Finalizable();
    }

    static int accumulates(long count) {
        Cell cell = new Cell();
        for (long i = 0; i < count; i++) {
            cell.value += 3;
        }
        return cell.value;
    }

    static int unboxes(int x) {
        Integer boxed = x;
        return boxed + 1;
    }

    static boolean comparesBox(int x, Object other) {
        Object boxed = x;
        return boxed == other;
    }

    static Object returnsBox(long x) {
        return x;
    }

    static void locksTwice(Cell cell) {
        cell.add(1);
        cell.add(2);
    }

    static int sums(int[] values) {
        int sum = 0;
        for (int i = 0; i < values.length; i++) {
            sum = sum * 31 + values[i];
        }
        return sum;
    }

    static void scales(int[] values, int count, Cell factor) {
        for (int i = 0; i < count; i++) {
            values[i + 1] *= factor.value;
        }
    }

    static void addsScaled(double[] sums, double[] terms, double factor) {
        for (int i = 0; i < sums.length; i++) {
            sums[i] += factor * terms[i + 1];
        }
    }

    static int multipliesAndSums(int[] left, int[] right) {
        int sum = 0;
        for (int i = 0; i < left.length; i++) {
            sum += left[i] * right[i];
        }
        return sum;
    }

    static int wastesArrays(int length) {
        return new int[length & 63].length + new long[length].length;
    }

    static void halves(byte[] values) {
        for (int i = 0; i < values.length; i++) {
            values[i] = (byte) ((values[i] & 0xff) >> 1);
        }
    }

    static int counts(char[] text, char wanted) {
        int count = 0;
        for (char each : text) {
            if (each == wanted) {
                count++;
            }
        }
        return count;
    }

    static double sumsDoubles(double[] values) {
        double sum = 0;
        for (double value : values) {
            sum += value;
        }
        return sum;
    }

    static void accumulatesInPlace(int[] values) {
        for (int i = 1; i < values.length; i++) {
            values[i] += values[i - 1];
        }
    }

    static int gathers(int[] values, int[] indices) {
        int sum = 0;
        for (int index : indices) {
            sum += values[index];
        }
        return sum;
    }

    static int loadsIfPresent(Cell cell, int count) {
        int sum = 0;
        for (int i = 0; i < count; i++) {
            if (cell == null) {
                break;
            }
            sum += cell.value;
        }
        return sum;
    }

    static void waits(Cell cell) {
        for (int i = 0; i < Integer.MAX_VALUE && cell.flag == 0; i++) {
            Thread.onSpinWait();
        }
    }

    static int searches(int[] values, int wanted) {
        for (int i = 0; i < values.length; i++) {
            if (values[i] != wanted) {
                continue;
            }
            return i;
        }
        return -1;
    }

    static int sumsSmallArray(int first, int second) {
        int[] values = {first, second, 7};
        int sum = 0;
        for (int value : values) {
            sum += value;
        }
        return sum;
    }

    static void clearsOrCounts(Cell cell, boolean clears, long turns) {
        for (long i = 0; i < turns; i++) {
            if (clears) {
                kept = null;
            } else {
                cell.value++;
            }
        }
    }

    static void countsOrSumsAll(Cell cell, int[][] rows, long turns) {
        for (long i = 0; i < turns; i++) {
            if (rows == null) {
                cell.value++;
            } else {
                for (int[] row : rows) {
                    cell.value += row.length;
                }
            }
        }
    }

    static void countsUp(Cell cell, long turns) {
        for (long i = 0; i < turns; i++) {
            cell.value++;
        }
    }

    static int replacesInLoop(long turns) {
        Cell cell = new Cell();
        for (long i = 0; i < turns; i++) {
            Cell next = new Cell();
            next.value = cell.value * 3 + 1;
            cell = next;
        }
        return cell.value;
    }

    static int publishesInLoop(long turns) {
        Cell cell = new Cell();
        for (long i = 0; i < turns; i++) {
            kept = cell;
            cell = new Cell();
        }
        return cell.value;
    }

    static Integer sumsBoxed(Integer sum, long turns) {
        for (long i = 0; i < turns; i++) {
            sum += 3;
        }
        return sum;
    }

    static int countsNested(int rows, int columns) {
        int count = 0;
        for (int row = 0; row < rows; row++) {
            for (int column = 0; column < columns; column++) {
                count += 2;
            }
        }
        return count;
    }

    static void locksInLoop(Cell cell, int turns) {
        for (int i = 0; i < turns; i++) {
            synchronized (cell) {
                cell.value++;
            }
        }
    }

    static boolean isEven(long value) {
        return value % 2 == 0;
    }

    static String concatenates(String name, Cell cell) {
        return new StringBuilder().append(name).append('=').append(cell.value).toString();
    }

    static StringBuilder keepsBuilder(char letter) {
        return new StringBuilder().append(letter);
    }
}
