//! Writes a Java program from a seed. Its paths are those that an optimiser gets wrong: arithmetic at the edges, loops
//! and their range checks, exceptions, objects that may escape, locks, and classes that appear late.

use fastrand::Rng;

const METHODS: usize = 3;
/// Bounds the iterations of all the loops around a statement.
const MOST_TRIPS: usize = 48;

/// A `$` starts a hole, whose letter says what fills it: see [`Writer::hole`].
#[rustfmt::skip]
mod templates {
    pub const INT_LEAVES: &[&str] = &[
        "i0", "i1", "i2", "i0", "i1", "n", "$k", "$k", "$k", "$K", "$K", "$K", "$c.i", "total", "v0.x", "v1.y", "(int) boxed", "$a.length",
    ];
    pub const INTS: &[&str] = &[
        "($i + $i)", "($i - $i)", "($i * $i)", "($i & $i)", "($i | $i)", "($i ^ $i)", "($i << $i)", "($i >> $K)", "($i >>> $i)",
        "($i / ($i | 1))", "($i % ($K | 2))", "($i / ($K | 4))", "($i % 8)", "($L ? $i / $i : $i)", "(int) $l", "(int) $d",
        "(byte) $i", "(char) $i", "(short) $i", "-($i)", "($b ? $i : $i)", "$a[$x]", "$a[$x]", "bytes[$x]", "chars[$x]",
        "small[$i & 3]", "Math.min($i, $i)", "Math.max($i, $i)", "Math.abs($i)", "Integer.bitCount($i)", "Long.compare($l, $l)",
        "Integer.rotateLeft($i, $i)", "Math.floorMod($i, 7)", "$s.sides($i)", "$s.sides($i)", "text.length()",
        "text.charAt($i & 1)", "count($i)",
    ];
    pub const LONG_LEAVES: &[&str] = &["l0", "l1", "x", "(long) $K", "Long.MIN_VALUE", "0x123456789abcL", "$c.l", "(long) sum"];
    pub const LONGS: &[&str] = &[
        "($l + $l)", "($l - $i)", "($l * $l)", "($l ^ $l)", "($l & $l)", "($l << $i)", "($l >> $K)", "($l >>> $i)",
        "($l / ($l | 1))", "($l % ($K | 2))", "(long) $i", "(long) $d", "($b ? $l : $l)", "longs[$x]", "Math.max($l, $l)",
    ];
    pub const DOUBLE_LEAVES: &[&str] = &["d0", "d1", "d0", "($K / 4.0)", "-0.0", "Double.NaN", "1e308", "$c.d"];
    pub const DOUBLES: &[&str] = &[
        "($d + $d)", "($d - $d)", "($d * $d)", "($d / $d)", "(double) $l", "(double) $i", "(double) ((float) $d * (float) $i)", "-($d)",
        "doubles[$x]", "Math.min($d, $d)", "Math.abs($d)", "Math.sqrt($d)", "Math.floor($d)", "($b ? $d : $d)",
    ];
    pub const TESTS: &[&str] = &[
        "$i < $i", "$i <= $i", "$i == $K", "$i != $i", "$l > $l", "$d < $d", "!($d >= $d)", "Double.isNaN($d)", "Double.isInfinite($d * 1e308)", "$i % 2 == 0", "$l % 4 != 0", "flag", "!flag",
        "(n & 4) == 0", "(n & 4) == 0", "$L", "$L", "$c == $c", "v0 == v1", "$s instanceof Square", "($b && $b)", "($b || $b)",
        "boxed == Integer.valueOf($i & 255)", "$c.next == null",
    ];
    pub const CONSTANTS: &[&str] =
        &["0", "1", "1", "2", "3", "5", "7", "16", "31", "255", "(-1)", "(-128)", "65536", "Integer.MAX_VALUE", "Integer.MIN_VALUE"];
    pub const INDICES: &[&str] = &["$k & 31", "$i & 31", "$j", "$j", "$j", "$j + 1", "39 - $j", "3", "$L ? $i : $j"];
    pub const ARRAYS: &[&str] = &["a", "a", "other", "ints"];
    pub const CELLS: &[&str] = &["c0", "c0", "c1", "c1", "c", "new Cell($i)", "($b ? c0 : c1)", "($L ? c0.next : c1)"];
    pub const SHAPES: &[&str] = &["s", "s", "shape", "new Square()", "($b ? s : new Square())"];
    pub const PIECES: &[&str] = &[
        "\"\"", "\", \"", "\"abc\"", "\"twelve bytes\"", "\"longer than any constant that is stored\"", "text", "$i", "$i", "$l", "'-'",
        "(char) ($i & 255)", "$L ? null : text", "$L ? \"\\u20ac\" : \"\\u00e9\"", "String.valueOf($i)", "$T", "$d",
    ];
    pub const TEXTS: &[&str] = &[
        "new StringBuilder().append($p).append($p).append($p).toString()", "new StringBuffer(text).append($p).append($p).toString()",
        "new StringBuilder(\"<\").append($p).toString()",
    ];
    pub const SIMPLE: &[&str] = &[
        "i0 = $i;", "i1 += $i;", "i2 ^= $i;", "l0 = $l;", "l1 += $l;", "d0 = $d;", "d1 += $d;", "flag = $b;", "flag = false;", "total += $i;",
        "$a[$x] = $i;", "$a[$x] += $i;", "bytes[$x] = (byte) $i;", "chars[$x] = (char) $i;", "longs[$x] = $l;", "doubles[$x] = $d;",
        "small[$j & 3] += $i;", "small = new int[] {$i, small[0], $i, small[1]};", "$c.i = $i;", "$c.l += $l;", "$c.d = $d;", "c0 = $c;",
        "c1 = $c;", "$c.next = $c;", "if ($L) kept = $c;", "if ($b) kept = $c;", "v0 = v0.plus($i);", "v0 = v0.plus($i);", "v1 = v0;",
        "v1 = new Pair(v0.y, $i);", "{ Pair old = v0; v0 = v1; v1 = old; }", "if ($b) v1 = v1.plus($i);", "if ($L) kept = v0;", "sum += $l;",
        "sum += $i;", "boxed = (int) $i;", "if ($b) boxed++;", "l0 += $T.hashCode();", "text = cut($T);", "$c.add($i);", "l1 ^= $m;",
        "if ($b && $b) throw new Trouble($i);", "if ($L) i1 += ((Square) $s).sides($i);", "System.arraycopy($a, $i & 7, $a, $j & 7, $k & 15);",
    ];
    /// What loops over arrays mostly hold.
    pub const ELEMENTWISE: &[&str] = &[
        "$a[$j] = $a[$j] * $K + $k;", "$a[$j + 1] = $a[$j] ^ $k;", "$a[$j] += $a[$j + 1] >> 3;", "i0 += $a[$j] * $a[$j];",
        "l0 += $a[$j];", "i1 = Math.max(i1, $a[$j]);", "i2 = 31 * i2 + bytes[$j];", "bytes[$j] = (byte) (chars[$j] + $K);",
        "chars[$j] = (char) (bytes[$j] & 255);", "doubles[$j] = doubles[$j] * d0 + $a[$j];", "d1 += doubles[$j];", "longs[$j] ^= longs[39 - $j];",
        "i1 += 3;", "l1 += x;", "if ($a[$j] > $k) i0++;", "c.add($k);", "if (flag) $a[$j] = $k; else i1 -= $a[$j];", "$a[total++ & 31] = $k;", "c.i += $a[$j];",
    ];
    pub const COMPOUND: &[&str] = &[
        "if ($b) $B", "if ($b) $B else $B", "synchronized ($c) $B", "try $B catch (Trouble $v) { i0 += $V.code; }",
        "try $B catch (IndexOutOfBoundsException | NullPointerException | ArithmeticException $v) $B", "try $B finally { total++; }",
        "switch ($i & 7) { case 0: $B case 2: $B break; case 3: case 7: $B break; default: i2--; }",
    ];
    pub const EXITS: &[&str] = &["if ($b) break;", "if ($b) continue;", "if ($a[$j] == $k) break;", "if ($L && $b) return $l;"];
    /// With the most iterations that each makes. `$v` declares the counter, and `$V` names it.
    pub const LOOPS: &[(usize, &str)] = &[
        (4, "for (int $v = 0; $V < 4; $V++)"), (3, "for (int $v = 7; $V >= 2; $V -= 2)"), (1, "for (int $v = 5; $V != 6; $V++)"),
        (8, "for (int $v = 0; $V < (n & 7); $V++)"), (8, "for (int $v = n & 7; $V > 0; $V--)"), (6, "for (int $v = 1; $V < 40; $V += $V)"),
        (39, "for (int $v = 0; $V < a.length - 1; $V++)"), (40, "for (int $v = n & 3; $V < limit; $V++)"), (39, "for (int $v = 38; $V >= (n & 1); $V--)"),
        (13, "for (int $v = 0; $V <= limit - 1; $V += 3)"), (40, "for (int $v = 0; $V != limit; $V++)"), (40, "for (int $v = -1; ++$V < limit;)"),
    ];
    /// Their counters are no use as indices.
    pub const EDGE_LOOPS: &[&str] = &[
        "for (int $v = Integer.MAX_VALUE - (n & 7); $V > 0; $V++)", "for (int $v = Integer.MIN_VALUE + 6; $V < 0; $V -= 1 + (n & 1))",
        "for (int $v = Integer.MAX_VALUE - 7; $V < Integer.MAX_VALUE - (n & 3); $V++)",
    ];
}

const PRELUDE: &str = "
    static final class Cell { int i; long l; double d; Cell next; Cell(int i) { this.i = i; } synchronized void add(int k) { i += k; } }
    static final class Pair { final int x, y; Pair(int x, int y) { this.x = x; this.y = y; } Pair plus(int k) { return new Pair(y, x + k); } }
    static final class Trouble extends RuntimeException { final int code; Trouble(int code) { super(null, null, false, false); this.code = code; } }
    static class Shape { int sides(int k) { return k + 1; } }
    static class Square extends Shape {}
    static class Late extends Shape { int sides(int k) { return total++ - k; } }
    static final int[] ints = new int[40];
    static byte[] bytes = new byte[40];
    static char[] chars = new char[40];
    static long[] longs = new long[40];
    static double[] doubles = new double[40];
    static Shape shape = new Shape();
    static Object kept;
    static int total;
    static int count(int k) { return total += k & 3; }
    static String cut(String text) { return text.length() < 2 ? \"ab\" : text.substring(Math.max(0, text.length() - 9)); }
    public static long run() throws Exception {
        long hash = 0;
        int[] a = new int[40], b = new int[40];
        Cell c = new Cell(1);
        for (int n = 0; n < 640; n++) {
            if (n == 450) shape = (Shape) Class.forName(Shape.class.getName().replace(\"Shape\", \"Late\")).getDeclaredConstructor().newInstance();
            a[n % 40] = (int) hash >> n;
            try {
                hash = 31 * hash + m2(n, hash >> n % 64, c, a, n > 400 && n % 3 == 0 ? a : b, n % 2 == 0 ? shape : new Square());
            } catch (RuntimeException e) {
                hash = 31 * hash + e.getClass().getName().hashCode() + (Thread.holdsLock(c) ? 1 : 0);
            }
            hash += total + c.i + c.l + Double.doubleToLongBits(c.d) + (kept instanceof Cell cell ? cell.i : kept instanceof Pair pair ? pair.x : 0);
            int at = n % 40;
            hash = 31 * hash + a[at] + b[at] + ints[at] + bytes[at] + chars[at] + longs[at] + Double.doubleToLongBits(doubles[at]);
        }
        return hash;
    }
";

const METHOD: &str = "(int n, long x, Cell c, int[] a, int[] other, Shape s) {
        int i0 = n, i1 = (int) x, i2 = 3, limit = n > 500 ? 36 + n % 7 : 36;
        long l0 = x, l1 = n;
        double d0 = n / 8.0, d1 = x;
        boolean flag = (x & 1) == 0;
        Cell c0 = new Cell(n), c1 = new Cell(7);
        Pair v0 = new Pair(n, 1), v1 = new Pair(2, i1);
        int[] small = new int[4];
        Long sum = 0L;
        Integer boxed = i1;
        String text = \"text\";
        $B $B
        return (((((l0 * 31 + l1) * 31 + i0) * 31 + i1) * 31 + i2) * 31 + Double.doubleToLongBits(d0 + d1)) * 31
            + c0.i + c1.l + v0.x + v1.y + small[1] + sum + boxed + text.hashCode() + (flag ? 1 : 0);
    }
";

struct Writer {
    rng: Rng,
    method: usize,
    variables: usize,
    /// The counters of the loops around, each with whether it stays within the arrays.
    counters: Vec<(String, bool)>,
    trips: usize,
    nesting: usize,
}

pub fn program(seed: u64) -> String {
    let mut writer =
        Writer { rng: Rng::with_seed(seed), method: 0, variables: 0, counters: Vec::new(), trips: 1, nesting: 0 };
    let mut text = format!("public class Program{seed} {{{PRELUDE}");
    for method in 0..METHODS {
        writer.method = method;
        text += &format!("    static long m{method}{}", writer.fill(METHOD, 0));
    }
    text + "}\n"
}

impl Writer {
    fn one_of(&mut self, choices: &[&str], depth: usize) -> String {
        let template = choices[self.rng.usize(..choices.len())];
        self.fill(template, depth)
    }

    fn fill(&mut self, template: &str, depth: usize) -> String {
        let (mut parts, variable) = (template.split('$'), self.variables);
        let mut text = parts.next().unwrap_or_default().to_owned();
        self.variables += usize::from(template.contains("$v"));
        for part in parts {
            let (letter, rest) = part.split_at(1);
            text += &if matches!(letter, "v" | "V") { format!("k{variable}") } else { self.hole(letter, depth) };
            text += rest;
        }
        text
    }

    /// `depth` counts the expressions around.
    fn hole(&mut self, letter: &str, depth: usize) -> String {
        use templates::*;
        let is_leaf = self.rng.usize(..3) < depth;
        let choices = match letter {
            "i" => [INTS, INT_LEAVES][usize::from(is_leaf)],
            "l" => [LONGS, LONG_LEAVES][usize::from(is_leaf)],
            "d" => [DOUBLES, DOUBLE_LEAVES][usize::from(is_leaf)],
            "b" if depth > 2 => &["flag", "i0 < i1"],
            "b" => TESTS,
            "K" => CONSTANTS,
            "x" => INDICES,
            "a" => ARRAYS,
            "c" => &CELLS[..if depth > 2 { 5 } else { CELLS.len() }],
            "s" => SHAPES,
            "p" => &PIECES[..if depth > 2 { 6 } else { PIECES.len() }],
            "T" => TEXTS,
            "m" if self.method == 0 || self.trips > 4 => &["x"],
            "m" => return self.call(),
            "j" | "k" => return self.counter(letter == "j"),
            // True only once the method has been compiled.
            "L" => return format!("(n > {} && n % 3 == 0)", self.rng.usize(300..600)),
            "B" => return self.block(false),
            _ => unreachable!("no hole is named {letter}"),
        };
        self.one_of(choices, depth + 1)
    }

    fn call(&mut self) -> String {
        format!("m{}{}", self.rng.usize(..self.method), self.fill("(n, $l, $c, $a, $a, $s)", 1))
    }

    fn counter(&mut self, must_be_index: bool) -> String {
        let usable: Vec<_> = self.counters.iter().filter(|counter| counter.1 || !must_be_index).collect();
        let chosen = if self.rng.bool() { usable.last() } else { self.rng.choice(&usable) };
        chosen.map_or("(n & 15)".to_owned(), |counter| counter.0.clone())
    }

    fn block(&mut self, is_elementwise: bool) -> String {
        self.nesting += 1;
        let statements: Vec<_> = (0..self.rng.usize(1..4)).map(|_| self.statement(is_elementwise)).collect();
        self.nesting -= 1;
        let margin = "    ".repeat(self.nesting + 2);
        format!("{{\n{margin}    {}\n{margin}}}", statements.join(&format!("\n{margin}    ")))
    }

    fn statement(&mut self, is_elementwise: bool) -> String {
        let may_nest = self.nesting < 4 && !is_elementwise;
        match self.rng.usize(..12) {
            0 if !self.counters.is_empty() => self.one_of(templates::EXITS, 0),
            _ if is_elementwise => self.one_of(templates::ELEMENTWISE, 0),
            0..4 if may_nest => self.repetition(),
            4..6 if may_nest => self.one_of(templates::COMPOUND, 0),
            6 if self.nesting == 1 => self.fill("l1 ^= $m;", 0),
            _ => self.one_of(templates::SIMPLE, 0),
        }
    }

    fn repetition(&mut self) -> String {
        let is_index = self.rng.usize(..10) > 0;
        let (trips, head) = match is_index {
            true => templates::LOOPS[self.rng.usize(..templates::LOOPS.len())],
            false => (8, templates::EDGE_LOOPS[self.rng.usize(..templates::EDGE_LOOPS.len())]),
        };
        if self.trips * trips > MOST_TRIPS {
            return self.one_of(templates::SIMPLE, 0);
        }
        self.counters.push((format!("k{}", self.variables), is_index));
        self.trips *= trips;
        let (head, is_elementwise) = (self.fill(head, 0), trips > 8 && self.rng.bool());
        let body = self.block(is_elementwise);
        self.trips /= trips;
        self.counters.pop();
        format!("{head} {body}")
    }
}
