import java.nio.FloatBuffer;
import java.util.Arrays;
import org.tadwise.DType;
import org.tadwise.Device;
import org.tadwise.Expression;
import org.tadwise.Handle;
import org.tadwise.Scope;
import org.tadwise.Stream;
import org.tadwise.Tensor;
import org.tadwise.TopK;

/**
 * The steps before and after an image classifier that another library runs, such as ONNX Runtime.
 * The two share their buffers, so nothing is copied between them. A loop stands in for the model.
 */
public final class Classifier {
  private static final int SIDE = 224;
  private static final int CLASSES = 1000;

  private Classifier() {}

  /** Each of the first three classes scores the centre pixel of one channel, and the rest 0. */
  private static void runModel(FloatBuffer input, FloatBuffer logits) {
    for (int at = 0; at < CLASSES; at++)
      logits.put(at, at < 3 ? input.get((at * SIDE + SIDE / 2) * SIDE + SIDE / 2) : 0);
  }

  /** Classifies an orange image, and checks the result. */
  @SuppressWarnings("try")
  public static void main(String[] arguments) {
    byte[] rgb = new byte[SIDE * SIDE * 3];
    for (int at = 0; at < rgb.length; at++) rgb[at] = (byte) new int[] {255, 165, 0}[at % 3];

    try (Scope scope = Scope.open()) {
      Stream stream = new Handle(Device.CPU, 0).newStream();
      Expression normalise = new Expression("x, m, s", "(x / 255 - m) / s");
      Tensor mean = Tensor.of(new float[] {0.485F, 0.456F, 0.406F});
      Tensor deviation = Tensor.of(new float[] {0.229F, 0.224F, 0.225F});
      Tensor pixels = stream.allocate(DType.U8, 1, SIDE, SIDE, 3);
      Tensor input = stream.allocate(DType.F32, 1, 3, SIDE, SIDE);
      Tensor logits = stream.allocate(DType.F32, 1, CLASSES);

      // The output is a view with the pixels' axes, so one pass converts, scales and transposes.
      stream.apply(normalise, new Tensor[] {pixels.copyFrom(rgb), mean, deviation},
          new Tensor[] {input.transpose(0, 2, 3, 1)});
      runModel(input.asByteBuffer().asFloatBuffer(), logits.asByteBuffer().asFloatBuffer());
      TopK best = stream.topK(stream.softmaxBias(logits, null, -1), -1, 3);

      System.out.println(best.indices() + "\n" + best.values());
      double red = (1 - 0.485) / 0.229;
      double green = (165 / 255.0 - 0.456) / 0.224;
      double ratio = best.values().getDouble(0, 0) / best.values().getDouble(0, 1);
      if (!Arrays.equals(best.indices().toIntArray(), new int[] {0, 1, 3})
          || Math.abs(ratio / Math.exp(red - green) - 1) > 1e-4)
        throw new AssertionError("these are not the classes and probabilities of orange");
    }
  }
}
