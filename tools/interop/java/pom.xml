<?xml version="1.0" encoding="UTF-8"?>
<!-- It only names the libraries, for tools/install.sh. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.pilotd</groupId>
  <artifactId>interop-peer</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <profiles>
    <profile>
      <id>grpc</id>
      <dependencies>
        <dependency>
          <groupId>io.grpc</groupId>
          <artifactId>grpc-xds</artifactId>
          <version>${release}</version>
        </dependency>
        <dependency>
          <groupId>io.grpc</groupId>
          <artifactId>grpc-netty-shaded</artifactId>
          <version>${release}</version>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>checkstyle</id>
      <dependencies>
        <dependency>
          <groupId>com.puppycrawl.tools</groupId>
          <artifactId>checkstyle</artifactId>
          <version>${release}</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
