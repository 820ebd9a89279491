# shellcheck shell=sh
export JAVA="$JAVA_HOME/bin/java"
export CLASSPATH=/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar
export ZOO_LOG_DIR=.
# The JDK's local JMX connector listens on every interface.
export JMXDISABLE=true
