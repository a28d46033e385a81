package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/** Runs a program in a new JVM, for the tests that need their own flags or a fresh process. */
record ChildJvm(List<String> flags, Map<String, String> environment) {
  /** This only ends a child that hangs; no test comes near it. */
  private static final int DEADLINE_MINUTES = 5;

  ChildJvm(String... flags) {
    this(List.of(flags), Map.of());
  }

  /** Fails the test, with the program's output, unless its main method returns normally. */
  void run(Class<?> program, String... arguments) throws IOException, InterruptedException {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(flags);
    command.addAll(List.of("-cp", System.getProperty("java.class.path"), program.getName()));
    command.addAll(List.of(arguments));

    Path output = Files.createTempFile("tadwise", ".log");
    ProcessBuilder builder =
        new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(output.toFile());
    builder.environment().remove("TADWISE_NUM_THREADS");
    builder.environment().putAll(environment);
    Process child = builder.start();
    try {
      assertTrue(child.waitFor(DEADLINE_MINUTES, TimeUnit.MINUTES), "the child JVM hangs");
      assertEquals(0, child.exitValue(), Files.readString(output));
    } finally {
      child.destroyForcibly();
      Files.delete(output);
    }
  }
}
