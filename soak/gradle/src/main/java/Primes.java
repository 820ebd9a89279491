import java.util.stream.IntStream;

public class Primes {
    static boolean isPrime(int number) {
        return number > 1 && IntStream.rangeClosed(2, (int) Math.sqrt(number)).noneMatch(it -> number % it == 0);
    }

    public static void main(String[] args) {
        System.out.println(IntStream.range(0, 100_000).filter(Primes::isPrime).count() + " primes");
    }
}
