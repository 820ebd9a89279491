import static support.Check.once;
import static support.Check.thrown;

import java.awt.BasicStroke;
import java.awt.Color;
import java.awt.GradientPaint;
import java.awt.Graphics2D;
import java.awt.RenderingHints;
import java.awt.color.ColorSpace;
import java.awt.geom.Ellipse2D;
import java.awt.image.BufferedImage;
import java.awt.image.ColorConvertOp;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.util.Arrays;
import java.util.List;
import javax.imageio.ImageIO;

/** Headless AWT: drawing, colour conversion and image codecs, which lean hard on JNI. */
public class Graphics {
    static int checksum(BufferedImage image) {
        return Arrays.hashCode(image.getRGB(0, 0, image.getWidth(), image.getHeight(), null, 0, image.getWidth()));
    }

    public static void main(String[] args) {
        System.setProperty("java.awt.headless", "true");
        BufferedImage image = new BufferedImage(80, 60, BufferedImage.TYPE_INT_RGB);
        Graphics2D graphics = image.createGraphics();
        graphics.setColor(Color.ORANGE);
        graphics.fillRect(5, 5, 50, 40);
        graphics.drawLine(0, 59, 79, 0);
        once(() -> checksum(image));
        graphics.setRenderingHint(RenderingHints.KEY_ANTIALIASING, RenderingHints.VALUE_ANTIALIAS_ON);
        graphics.setPaint(new GradientPaint(0, 0, Color.RED, 80, 60, Color.BLUE));
        graphics.setStroke(new BasicStroke(3));
        graphics.rotate(0.25);
        graphics.draw(new Ellipse2D.Double(20, 5, 50, 30));
        once(() -> checksum(image));
        once(() -> checksum(new ColorConvertOp(ColorSpace.getInstance(ColorSpace.CS_GRAY), null).filter(image, null)));
        for (String format : List.of("png", "jpeg")) {
            once(() -> {
                ByteArrayOutputStream bytes = new ByteArrayOutputStream();
                ImageIO.write(image, format, bytes);
                return checksum(ImageIO.read(new ByteArrayInputStream(bytes.toByteArray())));
            });
        }
        once(() -> thrown(java.awt.Frame::new));
    }
}
