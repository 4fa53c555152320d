<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars of hugegraph-loader, the peer in `cargo xtask bench hugegraph`. Read by `jars`; builds nothing. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>graphferry</groupId>
  <artifactId>hugegraph-loader-peer</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.hugegraph</groupId>
      <artifactId>hugegraph-loader</artifactId>
      <version>${hugegraph-loader.version}</version>
      <!-- Loading local files needs none of these. -->
      <exclusions>
        <exclusion><groupId>org.apache.spark</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>org.apache.flink</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>com.ververica</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>org.apache.hbase</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>org.apache.hive</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
