<?xml version="1.0" encoding="UTF-8"?>
<Server address="127.0.0.1" port="${port.shutdown}" shutdown="SHUTDOWN">
  <Listener className="org.apache.catalina.core.JreMemoryLeakPreventionListener"/>
  <Listener className="org.apache.catalina.core.ThreadLocalLeakPreventionListener"/>
  <Service name="Catalina">
    <Connector address="127.0.0.1" port="${port.http}"/>
    <Connector address="127.0.0.1" port="${port.https}" SSLEnabled="true" scheme="https" secure="true">
      <SSLHostConfig>
        <Certificate certificateKeystoreFile="conf/keys.p12" certificateKeystorePassword="for-tests"/>
      </SSLHostConfig>
    </Connector>
    <Engine name="Catalina" defaultHost="localhost">
      <Host name="localhost" appBase="webapps">
        <Valve className="org.apache.catalina.valves.AccessLogValve" directory="/dev" prefix="null" rotatable="false"
               pattern="combined"/>
      </Host>
    </Engine>
  </Service>
</Server>
