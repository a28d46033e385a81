package consumer;

import java.util.Arrays;
import org.tadwise.Device;
import org.tadwise.Expression;
import org.tadwise.Handle;
import org.tadwise.Scope;
import org.tadwise.Stream;
import org.tadwise.Tensor;

/** Runs one formula, on the GPU if there is one, and fails unless it gives the right values. */
public final class Main {
  private Main() {}

  /** Prints the result. */
  public static void main(String[] arguments) {
    try (Scope scope = Scope.open()) {
      Stream stream = new Handle(Device.CUDA.count() > 0 ? Device.CUDA : Device.CPU, 0).newStream();
      Tensor x = stream.copy(Tensor.of(new float[] {1, 3}));
      Tensor y = stream.apply(new Expression("x", "x / sum(x)"), x)[0];
      System.out.println(Tensor.class.getModule().getDescriptor().toNameAndVersion() + ": " + y);
      if (!Arrays.equals(y.toFloatArray(), new float[] {0.25F, 0.75F}))
        throw new AssertionError("the values are wrong");
    }
  }
}
