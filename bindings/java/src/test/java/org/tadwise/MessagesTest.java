package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** An exception names things as a Java program does, and not as the C header does. */
class MessagesTest {
  private static final Pattern C_WORDING =
      Pattern.compile("tadwise_|TADWISE_|NULL|_count|device_(type|id)|op \\d");

  private final Stream stream = OperationsTest.streamOn(Device.CPU);
  private final Tensor x = Tensor.of(new float[] {1, 2});

  private static void expectWords(String words, Executable call) {
    String message = assertThrows(RuntimeException.class, call).getMessage();
    assertTrue(message.contains(words), message);
    assertFalse(C_WORDING.matcher(message).find(), message);
  }

  @ParameterizedTest
  @EnumSource(names = {"MEAN", "NORM2", "LOGSUMEXP", "VARIANCE", "ARGMAX", "ARGMIN"})
  void reduceSameNamesTheOpThatItRefuses(ReduceOp op) {
    assertThrows(IllegalArgumentException.class, () -> stream.reduceSame(op, x));
    expectWords("ReduceOp." + op + "; call reduceExpr", () -> stream.reduceSame(op, x));
  }

  @Test
  void functionsArgumentsAndConstantsHaveJavasNames() {
    Tensor wide = Tensor.allocate(DType.F64);
    expectWords("Stream.reduceExpr", () -> stream.reduceSame(ReduceOp.SUM, x, null, wide));
    expectWords(
        "ops.length", () -> stream.reduceExpr(new Expression("x", "x"), new Tensor[] {x}, null));
    expectWords("Device.CUDA_HOST", () -> stream.allocate(Device.CUDA_HOST, DType.F32, 1));
    expectWords("Device.CUDA_MANAGED", () -> new Handle(Device.CUDA_MANAGED, 0));
    expectWords("id is 3", () -> new Handle(Device.CPU, 3));
    expectWords("cudaStream", () -> new Handle(Device.CPU, 0).wrapStream(8));
  }

  @Test
  void aMessageOpensWithItsMethod() {
    expectWords("topK: k is 3", () -> stream.topK(x, 0, Tensor.allocate(DType.F32, 3), null));
    expectWords("sample: topK has dtype F64",
        ()
            -> stream.sample(
                x, 0, SampleFilters.NONE.withTopK(Tensor.scalar(1.5)), Tensor.scalar(1)));
    Executable mismatch =
        () -> stream.elementApply(new Expression("a, b", "a + b"), x, Tensor.of(new float[3]));
    String message = assertThrows(IllegalArgumentException.class, mismatch).getMessage();
    assertTrue(message.startsWith("inputs[1] shape [3] does not broadcast"), message);
  }

  @Test
  void aHostTensorOnAGpuStreamIsSentToCopy() {
    Stream gpu = OperationsTest.streamOn(Device.CUDA);
    expectWords("Stream.copy", () -> gpu.softmaxBias(x, null, 0));
  }

  @Test
  void theCallersOwnWordsAndEnvironmentVariablesStay() {
    expectWords("\"reduce_expr\"", () -> new Handle(Device.CPU, 0).get("reduce_expr"));
    expectWords("reduce_expr", () -> new Expression("x", "x + reduce_expr"));
    String advice = "reduce_expr: set TADWISE_NVRTC to the library or its folder";
    assertEquals(advice, Messages.inJavaTerms(advice));
  }
}
