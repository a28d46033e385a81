import java.util.Arrays;
import org.tadwise.DType;
import org.tadwise.Device;
import org.tadwise.Expression;
import org.tadwise.Handle;
import org.tadwise.Scope;
import org.tadwise.Stream;
import org.tadwise.Tensor;

/**
 * Times {@code 2 * x + 1} over a million floats, from one array to another, against a plain loop.
 */
public final class ArrayRoundTrip {
  private static final int COUNT = 1_000_000;

  private ArrayRoundTrip() {}

  private static void loop(float[] in, float[] out) {
    for (int at = 0; at < in.length; at++) out[at] = 2 * in[at] + 1;
  }

  private static double medianMicroseconds(Runnable work) {
    long[] times = new long[2001];
    for (int round = 0; round < times.length; round++) {
      long start = System.nanoTime();
      work.run();
      times[round] = System.nanoTime() - start;
    }
    Arrays.sort(times);
    return times[times.length / 2] / 1000.0;
  }

  /** Prints the median times. TADWISE_NUM_THREADS sets the library's threads. */
  @SuppressWarnings("try")
  public static void main(String[] arguments) {
    float[] in = new float[COUNT];
    float[] out = new float[COUNT];
    for (int at = 0; at < COUNT; at++) in[at] = at;
    double plain = medianMicroseconds(() -> loop(in, out));
    System.out.printf("java/plain_loop %.0f us%n", plain);
    float[] expected = out.clone();

    try (Scope scope = Scope.open()) {
      Stream stream = new Handle(Device.CPU, 0).newStream();
      Expression formula = new Expression("x", "2 * x + 1");
      Tensor[] x = {stream.allocate(DType.F32, COUNT)};
      for (Tensor[] y : new Tensor[][] {{stream.allocate(DType.F32, COUNT)}, x}) {
        Arrays.fill(out, 0);
        double time = medianMicroseconds(() -> {
          x[0].copyFrom(in);
          stream.apply(formula, x, y);
          y[0].copyTo(out);
        });
        if (!Arrays.equals(expected, out))
          throw new AssertionError("the results differ from the loop's");
        System.out.printf("java/round_trip/%s %.0f us, %.2f times the loop%n",
            y == x ? "in_place" : "two_tensors", time, time / plain);
      }
    }
  }
}
