import static org.mockito.Mockito.mock;
import static org.mockito.Mockito.verify;
import static org.mockito.Mockito.when;

/** Mockito's inline mock maker, which has Byte Buddy attach to its own process. */
public class Mocks {
    static final class Account {
        int balance = 5;

        int balance() {
            return balance;
        }

        String statement(String month) {
            return month + ": " + balance();
        }
    }

    static long total(Account account) {
        long total = 0;
        for (int i = 0; i < 2000; i++) {
            total += account.balance();
        }
        return total;
    }

    public static void main(String[] args) {
        Account real = new Account();
        for (int i = 0; i < 200; i++) {
            total(real);
        }
        Account fake = mock(Account.class);
        when(fake.balance()).thenReturn(7);
        System.out.println(total(real) + " " + total(fake) + " " + real.statement("May") + " " + fake.statement("May"));
        verify(fake).statement("May");
    }
}
