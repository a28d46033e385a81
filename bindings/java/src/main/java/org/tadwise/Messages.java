package org.tadwise;

import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Rewords the library's messages, which name things as the C header does. */
final class Messages {
  /** Matches a quoted value, which stays as the caller wrote it, or else one name. */
  private static final Pattern TERM = Pattern.compile(
      "\"[^\"]*\"|device_type \\d+|dtype (?:bool|[a-z]+\\d\\w*)|native is not NULL|\\w+");
  /**
   * A message opens with its C function's name. Those that version 1.0 had stay, since programs
   * written for it do look for them. The *_results functions work out what to allocate for
   * several methods, so their names are dropped.
   */
  private static final Map<String, String> LABELS =
      Map.ofEntries(Map.entry("apply_results: ", ""), Map.entry("element_results: ", ""),
          Map.entry("reduce_results: ", ""), Map.entry("apply_each: ", "applyEach: "),
          Map.entry("top_k: ", "topK: "), Map.entry("reduce_segments: ", "reduceSegments: "),
          Map.entry("graph_begin: ", "recordGraph: "), Map.entry("graph_end: ", "recordGraph: "),
          Map.entry("graph_launch: ", "launch: "), Map.entry("event_create: ", "newEvent: "),
          Map.entry("event_record: ", "recordEvent: "), Map.entry("event_query: ", "isDone: "),
          Map.entry("event_synchronize: ", "synchronize: "),
          Map.entry("event_elapsed: ", "secondsUntil: "));
  private static final Map<String, String> JAVA_TERMS = javaTerms();

  private Messages() {}

  private static Map<String, String> javaTerms() {
    Map<String, String> terms = new HashMap<>();
    terms.put("tadwise_copy", "Stream.copy");
    terms.put("tadwise_apply", "Stream.apply");
    terms.put("tadwise_apply_results", "Stream.apply");
    terms.put("tadwise_stream_create", "Handle.newStream");
    terms.put("repeat_tads", "repeatTads");
    terms.put("reduce_segments", "reduceSegments");
    terms.put("top_k", "topK");
    terms.put("top_p", "topP");
    terms.put("min_p", "minP");
    terms.put("input_count", "inputs.length");
    terms.put("reduce_expr", "Stream.reduceExpr");
    terms.put("SKIP_OUT_OF_RANGE", "ScatterFlag.SKIP_OUT_OF_RANGE");
    terms.put("axis_count", "axes.length");
    terms.put("output_count", "ops.length");
    terms.put("device_id", "id");
    terms.put("byte_offset", "offset");
    terms.put("native is not NULL", "cudaStream is not 0");
    terms.put("NULL", "null");
    for (DType dtype : DType.values())
      terms.put("dtype " + dtype.name().toLowerCase(Locale.ROOT), "dtype " + dtype);
    for (Device device : Device.values()) {
      terms.put("TADWISE_" + device, "Device." + device);
      terms.put("device_type " + device.code, "Device." + device);
    }
    return terms;
  }

  private static int endOfLabel(String message) {
    return message.contains(": ") ? message.indexOf(": ") + 2 : 0;
  }

  /** Rewords only the name that opens the message. */
  static String withJavaLabel(String message) {
    String label = message.substring(0, endOfLabel(message));
    return LABELS.getOrDefault(label, label) + message.substring(label.length());
  }

  /** Puts Java's names in place of C's. */
  static String inJavaTerms(String message) {
    int start = endOfLabel(message);
    StringBuilder reworded = new StringBuilder(withJavaLabel(message.substring(0, start)));
    Matcher term = TERM.matcher(message.substring(start));
    while (term.find()) {
      String javaTerm = JAVA_TERMS.get(term.group());
      if (javaTerm != null)
        term.appendReplacement(reworded, javaTerm);
    }
    return term.appendTail(reworded).toString();
  }
}
