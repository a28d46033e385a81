import java.util.Arrays;
import org.tadwise.DType;
import org.tadwise.Device;
import org.tadwise.Expression;
import org.tadwise.Handle;
import org.tadwise.Stream;
import org.tadwise.Tensor;

/** The call that tadwise_bench times from C as cpu/warm_call/element. */
public final class CallOverhead {
  private CallOverhead() {}

  /** Prints the median time of a call. */
  public static void main(String[] arguments) {
    try (Handle handle = new Handle(Device.CPU, 0); Stream stream = handle.newStream();
         Expression add = new Expression("a, b", "a + b"); Tensor a = Tensor.of(new float[16]);
         Tensor b = Tensor.of(new float[16]); Tensor sum = Tensor.allocate(DType.F32, 16)) {
      long median = medianNanoseconds(stream, add, new Tensor[] {a, b}, new Tensor[] {sum});
      System.out.println("java/warm_call/element " + median + " ns");
    }
  }

  private static long medianNanoseconds(
      Stream stream, Expression add, Tensor[] inputs, Tensor[] outputs) {
    int calls = 100_000;
    long[] times = new long[31];
    for (int round = 0; round < times.length; round++) {
      long start = System.nanoTime();
      for (int call = 0; call < calls; call++) stream.elementApply(add, inputs, outputs);
      times[round] = (System.nanoTime() - start) / calls;
    }
    Arrays.sort(times);
    return times[times.length / 2];
  }
}
