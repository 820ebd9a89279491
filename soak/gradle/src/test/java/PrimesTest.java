import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import org.junit.Test;

public class PrimesTest {
    @Test
    public void theLargestIntIsPrime() {
        assertTrue(Primes.isPrime(Integer.MAX_VALUE));
    }

    @Test
    public void aSquareIsNot() {
        assertFalse(Primes.isPrime(97 * 97));
    }
}
