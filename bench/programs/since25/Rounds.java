/**
 * The command line of the programs beside it.
 *
 * <p>{@code PROGRAM NAME COUNT ROUNDS} does a benchmark's operation {@code COUNT} times in each round. It prints a
 * checksum, and on standard error what one operation took in the fastest round.
 */
final class Rounds {
    private Rounds() {}

    interface Benchmarks {
        long run(String name, int count) throws Throwable;
    }

    static void time(String[] arguments, Benchmarks benchmarks) throws Throwable {
        int count = Integer.parseInt(arguments[1]);
        long checksum = 0;
        long best = Long.MAX_VALUE;
        for (int round = Integer.parseInt(arguments[2]); round > 0; round--) {
            long start = System.nanoTime();
            checksum += benchmarks.run(arguments[0], count);
            best = Math.min(best, System.nanoTime() - start);
        }
        System.out.println(checksum);
        System.err.printf("%s: %.2f ns%n", arguments[0], (double) best / count);
    }
}
