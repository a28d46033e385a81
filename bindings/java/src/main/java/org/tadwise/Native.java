package org.tadwise;

import java.io.IOException;
import java.io.InputStream;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;

/** The C functions, one for one. Pointers are longs, and most point into a {@link Frame}. */
final class Native {
  private static final String PLATFORM =
      System.getProperty("os.name") + "-" + System.getProperty("os.arch");

  static {
    if (Native.class.getResource(PLATFORM + "/libtadwise_jni.so") == null)
      throw new UnsatisfiedLinkError("this jar of tadwise has no library for " + PLATFORM);
    // Each class loader needs a file of its own.
    String parent = System.getProperty("org.tadwise.tmpdir", System.getProperty("java.io.tmpdir"));
    try {
      Path folder = Files.createTempDirectory(Path.of(parent).toAbsolutePath(), "tadwise");
      try {
        load(folder, "libtadwise.so.1");
        load(folder, "libtadwise_jni.so");
      } finally {
        Files.delete(folder);
      }
    } catch (IOException | UnsatisfiedLinkError cause) {
      String advice = "; set -Dorg.tadwise.tmpdir to a writable folder that is not noexec";
      throw(Error) new UnsatisfiedLinkError(
          "cannot load tadwise from " + parent + ": " + cause + advice)
          .initCause(cause);
    }
  }

  private Native() {}

  private static void load(Path folder, String name) throws IOException {
    Path file = folder.resolve(name);
    try (InputStream bytes = Native.class.getResourceAsStream(PLATFORM + "/" + name)) {
      Files.copy(bytes, file);
      System.load(file.toString());
    } finally {
      Files.deleteIfExists(file);
    }
  }

  static native long addressOf(Buffer direct);
  static native ByteBuffer mallocBuffer(int bytes);
  static native void freeBuffer(long address);
  static native void trimMalloc();
  static native ByteBuffer bufferAt(long address, int bytes);
  static native int copyArray(
      long stream, long tensor, Object array, int dtype, boolean toArray, long error);

  static native int version();
  static native int deviceCount(int type);
  static native int handleCreate(int type, int id, long handle, long error);
  static native void handleDestroy(long handle);
  static native int handleSet(long handle, long key, long value, long error);
  static native int handleGet(long handle, long key, long value, long size, long error);
  static native int streamCreate(long handle, long stream, long error);
  static native int streamWrap(long handle, long cudaStream, long stream, long error);
  static native long streamNative(long stream);
  static native int streamSynchronize(long stream, long error);
  static native int streamWait(long stream, long other, long error);
  static native void streamDestroy(long stream);
  static native int alloc(long stream, int type, long bytes, long data, long error);
  static native int free(long stream, long data);
  static native int exprCompile(long inputs, long outputs, long body, long expr, long error);
  static native void exprDestroy(long expr);
  static native int exprOutputCount(long expr);
  static native int exprResultDtypes(
      long expr, long inputs, int inputCount, long dtypes, int count, long error);
  static native int copy(long stream, long x, long out, long error);
  static native int tile(long stream, long x, long out, long error);
  static native int repeatTads(long stream, long x, int axis, long counts, long out, long error);
  static native int elementApply(long stream, long expr, long inputs, int inputCount, long outputs,
      int outputCount, long error);
  static native int softmaxBias(
      long stream, long x, long bias, int axis, int flags, long out, long error);
  static native int softmaxGrad(
      long stream, long y, long dy, int axis, int flags, long dx, long error);
  static native int softmaxExpr(long stream, long expr, long inputs, int inputCount, int axis,
      int flags, long out, long logsumexp, long error);
  static native int reduceSame(
      long stream, int op, long x, long axes, int axisCount, long out, long error);
  static native int reduceExpr(long stream, long expr, long inputs, int inputCount, long axes,
      int axisCount, long ops, long outputs, int outputCount, long error);
  static native int apply(long stream, long expr, long inputs, int inputCount, long axes,
      int axisCount, long outputs, int outputCount, long error);
  static native int applyResults(long expr, long inputs, int inputCount, long axes, int axisCount,
      long shape, int rank, long results, int outputCount, long error);
  static native int elementResults(
      long expr, long inputs, int inputCount, long results, int outputCount, long error);
  static native int reduceResults(long expr, long inputs, int inputCount, long axes, int axisCount,
      long ops, long results, int outputCount, long error);
  static native int applyEach(long stream, long expr, long inputs, int inputCount, long axes,
      int axisCount, long outputs, int outputCount, int itemCount, long error);
  static native int topK(long stream, long expr, long inputs, int inputCount, int axis, int flags,
      long values, long indices, long error);
  static native int sample(long stream, long expr, long inputs, int inputCount, int axis, long topK,
      long topP, long minP, long seed, long tokens, long logprobs, long error);
  static native int scatter(long stream, long expr, long inputs, int inputCount, long index,
      int axis, int op, int flags, long out, long error);
  static native int reduceSegments(long stream, long expr, long inputs, int inputCount, int axis,
      long offsets, long ops, long outputs, int outputCount, long error);
  static native int graphBegin(long stream, long error);
  static native int graphEnd(long stream, long graph, long error);
  static native int graphLaunch(long stream, long graph, long error);
  static native void graphDestroy(long graph);
  static native int eventCreate(long handle, long event, long error);
  static native int eventRecord(long stream, long event, long error);
  static native int eventQuery(long event, long isDone, long error);
  static native int eventSynchronize(long event, long error);
  static native int eventElapsed(long start, long end, long seconds, long error);
  static native void eventDestroy(long event);
}
