sealed class Term

data class Constant(val value: Long) : Term()

data class Operation(val sign: String, val left: Term, val right: Term) : Term()

val operators: Map<String, (Long, Long) -> Long> = mapOf("+" to { a, b -> a + b }, "*" to { a, b -> a * b })

fun parse(words: Iterator<String>): Term = words.next().let { word ->
    word.toLongOrNull()?.let(::Constant) ?: Operation(word, parse(words), parse(words))
}

fun Term.value(): Long = when (this) {
    is Constant -> value
    is Operation -> operators.getValue(sign)(left.value(), right.value())
}

fun Term.parts(): Sequence<Term> = sequence {
    yield(this@parts)
    if (this@parts is Operation) yieldAll(left.parts() + right.parts())
}

inline fun <reified T : Term> Term.count(): Int = parts().filterIsInstance<T>().count()

fun main() {
    val term = parse("* + 1 5 + 3 * 2 2".split(" ").iterator())
    println("$term, with ${term.count<Constant>()} constants, = ${term.value()}")
}
