import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import org.tadwise.DType;
import org.tadwise.Device;
import org.tadwise.Expression;
import org.tadwise.Handle;
import org.tadwise.Stream;
import org.tadwise.Tensor;

/**
 * Shares memory between tensors and MemorySegments, in both directions. It needs JDK 22 or later.
 */
public final class Segments {
  private Segments() {}

  /** Prints a result, and checks it. */
  public static void main(String[] arguments) {
    try (Arena arena = Arena.ofShared(); Handle handle = new Handle(Device.CPU, 0);
         Stream stream = handle.newStream();
         Expression formula = new Expression("x", "2 * x + 1")) {
      MemorySegment input = arena.allocateFrom(ValueLayout.JAVA_FLOAT, 1, 2, 3);
      Tensor x = Tensor.wrap(input.address(), input.byteSize(), Device.CPU, 0, DType.F32, 3);
      try (Tensor y = stream.apply(formula, x)[0]) {
        MemorySegment output = MemorySegment.ofBuffer(y.asByteBuffer());
        System.out.println(y);
        if (output.getAtIndex(ValueLayout.JAVA_FLOAT, 2) != 7)
          throw new AssertionError("the segment does not show the tensor's values");
      }
    }
  }
}
