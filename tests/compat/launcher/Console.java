import java.util.TreeSet;
import javax.management.MBeanAttributeInfo;
import javax.management.MBeanServerConnection;
import javax.management.ObjectName;
import javax.management.RuntimeMBeanException;
import javax.management.remote.JMXConnector;
import javax.management.remote.JMXConnectorFactory;
import javax.management.remote.JMXServiceURL;

/** Reads every attribute of every bean at a JMX address, and prints the type of each value. */
public class Console {
    public static void main(String[] args) throws Exception {
        try (JMXConnector connector = JMXConnectorFactory.connect(new JMXServiceURL(args[0]))) {
            MBeanServerConnection server = connector.getMBeanServerConnection();
            for (ObjectName bean : new TreeSet<>(server.queryNames(null, null))) {
                for (MBeanAttributeInfo attribute : server.getMBeanInfo(bean).getAttributes()) {
                    System.out.println(bean.getCanonicalName() + " " + attribute.getName() + ": " + read(server, bean, attribute));
                }
            }
        }
    }

    static String read(MBeanServerConnection server, ObjectName bean, MBeanAttributeInfo attribute) throws Exception {
        try {
            Object value = server.getAttribute(bean, attribute.getName());
            if (value instanceof Boolean) return value.toString();
            if (value instanceof Number number && number.longValue() < 0) return "unknown";
            return value == null ? "null" : value.getClass().getSimpleName();
        } catch (RuntimeMBeanException e) {
            return e.getCause().getClass().getSimpleName();
        }
    }
}
