import java.awt.SplashScreen;

/** Describes the splash screen, and closes it. */
public class Splash {
    public static void main(String[] args) {
        SplashScreen screen = SplashScreen.getSplashScreen();
        if (screen != null) {
            System.out.println(screen.getSize() + " " + screen.isVisible() + " " + screen.getImageURL());
            screen.close();
        }
    }
}
