<?xml version="1.0" encoding="UTF-8"?>
<!-- A user's project, which `./dev test packages` builds against the Maven repository. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>consumer</groupId>
  <artifactId>consumer</artifactId>
  <version>1</version>
  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>
  <repositories>
    <repository>
      <id>tadwise</id>
      <url>${tadwise.repository}</url>
    </repository>
  </repositories>
  <dependencies>
    <dependency>
      <groupId>org.tadwise</groupId>
      <artifactId>tadwise</artifactId>
      <version>[1.1,2)</version>
    </dependency>
  </dependencies>
</project>
