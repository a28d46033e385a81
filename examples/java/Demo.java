import java.util.Arrays;
import java.util.List;
import org.tadwise.DType;
import org.tadwise.Device;
import org.tadwise.Expression;
import org.tadwise.Graph;
import org.tadwise.Handle;
import org.tadwise.SampleFilters;
import org.tadwise.ScatterOp;
import org.tadwise.Stream;
import org.tadwise.Tensor;
import org.tadwise.TopK;

/** From logits to the five likeliest labels and to sampled tokens, on the GPU if there is one. */
public final class Demo {
  private static final String[] LABELS = {"cat", "dog", "fox", "owl", "bee", "elk", "ant", "yak"};
  private static final float[] LOGITS = {2.0F, 3.0F, 1.5F, -1.0F, 0.5F, 2.5F, -2.0F, 0.0F};
  private static final int STEPS = 12;

  private Demo() {}

  private static List<String> labelsOf(Stream stream, Tensor positions) {
    try (Tensor onHost = stream.toHost(positions)) {
      return Arrays.stream(onHost.toIntArray()).mapToObj(at -> LABELS[at]).toList();
    }
  }

  private static List<String> topFive(Stream stream, Tensor logits) {
    try (TopK top = stream.topK(logits, -1, 5)) {
      return labelsOf(stream, top.indices());
    }
  }

  /** One step is a graph. It advances its own seed, so the host reads nothing until the end. */
  private static List<String> sampled(Stream stream, Tensor logits, double temperature) {
    SampleFilters filters = SampleFilters.NONE.withTopK(5).withTopP(0.9);
    try (Expression scaled = new Expression("z, t", "z / t");
         Expression next = new Expression("step", "step + 1");
         Tensor step = stream.copy(Tensor.scalar(0L)); Tensor token = stream.allocate(DType.I32, 1);
         Tensor tokens = stream.allocate(DType.I32, STEPS); Graph graph = stream.recordGraph(() -> {
           Tensor[] inputs = {logits, Tensor.scalar(temperature)};
           stream.sample(scaled, inputs, -1, filters, step, token, null);
           stream.scatter(token, step, 0, ScatterOp.SET, tokens);
           stream.apply(next, new Tensor[] {step}, new Tensor[] {step});
         })) {
      for (int launch = 0; launch < STEPS; launch++) stream.launch(graph);
      return labelsOf(stream, tokens);
    }
  }

  /** Prints both, and checks them. */
  public static void main(String[] arguments) {
    try (Handle handle = new Handle(Device.CUDA.count() > 0 ? Device.CUDA : Device.CPU, 0);
         Stream stream = handle.newStream(); Tensor onHost = Tensor.of(LOGITS);
         Tensor logits = stream.copy(onHost)) {
      List<String> top = topFive(stream, logits);
      List<String> drawn = sampled(stream, logits, 0.8);
      System.out.println(handle.get("name") + "\ntop 5:   " + top + "\nsampled: " + drawn);
      if (!top.equals(List.of("dog", "elk", "cat", "fox", "bee")))
        throw new AssertionError("these are not the five likeliest labels");
      // At this temperature the first three hold 0.91 of the five's probability.
      if (!top.subList(0, 3).containsAll(drawn) || drawn.stream().distinct().count() < 2)
        throw new AssertionError("the tokens must vary, among those that pass the filters");
    }
  }
}
