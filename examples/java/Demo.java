import java.util.Arrays;
import org.tadwise.Device;
import org.tadwise.Expression;
import org.tadwise.Handle;
import org.tadwise.ReduceOp;
import org.tadwise.Stream;
import org.tadwise.Tensor;

/** Three beams over one row of logits, each at its own temperature, on the GPU if there is one. */
public final class Demo {
  private Demo() {}

  /** Copies values to the stream's device, and frees the host tensor that carried them. */
  private static Tensor upload(Stream stream, double[] values, long... shape) {
    try (Tensor onHost = Tensor.of(values, shape)) {
      return stream.copy(onHost);
    }
  }

  /** Prints the chance of each beam's likeliest word. */
  public static void main(String[] arguments) {
    double[] temperatures = {0.5, 1, 2};
    try (Handle handle = new Handle(Device.CUDA.count() > 0 ? Device.CUDA : Device.CPU, 0);
         Stream stream = handle.newStream(); Expression scale = new Expression("x, t", "x / t");
         Tensor logits = upload(stream, new double[] {1, 2, 9}, 1, 3);
         Tensor banned = upload(stream, new double[] {0, 0, Double.NEGATIVE_INFINITY}, 3);
         Tensor temperature = upload(stream, temperatures, 3, 1);
         Tensor beams = stream.repeatTads(logits, 0, 3);
         Tensor scaled = stream.elementApply(scale, beams, temperature)[0];
         Tensor chances = stream.softmaxBias(scaled, banned, -1);
         Tensor best = stream.reduceSame(ReduceOp.MAX, chances, 1);
         Tensor bestOnHost = stream.toHost(best)) {
      double[] got = bestOnHost.toDoubleArray();
      System.out.println(handle.get("name") + ": " + Arrays.toString(got));
      for (int beam = 0; beam < got.length; beam++) {
        if (Math.abs(got[beam] - 1 / (1 + Math.exp(-1 / temperatures[beam]))) > 1e-9)
          throw new AssertionError("beam " + beam + " is wrong");
      }
    }
  }
}
