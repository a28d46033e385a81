package org.tadwise;

import java.util.HashMap;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Rewords the library's messages, which name things as the C header does. */
final class Messages {
  /** Matches a quoted value, which stays as the caller wrote it, or else one name. */
  private static final Pattern TERM =
      Pattern.compile("\"[^\"]*\"|device_type \\d+|native is not NULL|\\w+");
  private static final Map<String, String> JAVA_TERMS = javaTerms();

  private Messages() {}

  private static Map<String, String> javaTerms() {
    Map<String, String> terms = new HashMap<>();
    terms.put("tadwise_copy", "Stream.copy");
    terms.put("tadwise_apply", "Stream.apply");
    terms.put("tadwise_apply_results", "Stream.apply");
    terms.put("reduce_expr", "Stream.reduceExpr");
    terms.put("SKIP_OUT_OF_RANGE", "ScatterFlag.SKIP_OUT_OF_RANGE");
    terms.put("axis_count", "axes.length");
    terms.put("output_count", "ops.length");
    terms.put("device_id", "id");
    terms.put("byte_offset", "offset");
    terms.put("native is not NULL", "cudaStream is not 0");
    terms.put("NULL", "null");
    for (Device device : Device.values()) {
      terms.put("TADWISE_" + device, "Device." + device);
      terms.put("device_type " + device.code, "Device." + device);
    }
    return terms;
  }

  /** Puts Java's names in place of C's. The label before the first colon stays as it is. */
  static String inJavaTerms(String message) {
    int start = message.indexOf(':') + 1;
    StringBuilder reworded = new StringBuilder(message.substring(0, start));
    Matcher term = TERM.matcher(message.substring(start));
    while (term.find()) {
      String javaTerm = JAVA_TERMS.get(term.group());
      if (javaTerm != null)
        term.appendReplacement(reworded, javaTerm);
    }
    return term.appendTail(reworded).toString();
  }
}
