package org.tadwise;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;

/**
 * Closes every tensor, expression, graph, event, stream and handle that its thread makes while it
 * is the innermost open scope.
 *
 * <pre>{@code
 * try (Scope scope = Scope.open()) {
 *   Tensor chances = stream.softmaxBias(stream.copy(logits), null, -1);
 *   return scope.keep(stream.topK(chances, -1, 5).indices());
 * }
 * }</pre>
 */
public final class Scope implements AutoCloseable {
  private static final ThreadLocal<Scope> INNERMOST = new ThreadLocal<>();
  private static final int FIRST_PRUNING = 64;

  private final Scope outer;
  /** These are in the order in which they were made. */
  private final List<Resource> resources = new ArrayList<>();
  private int sizeToPruneAt = FIRST_PRUNING;
  private boolean isClosed;

  private Scope(Scope outer) {
    this.outer = outer;
  }

  /** Opens a scope on this thread, inside any that is open already. */
  public static Scope open() {
    Scope scope = new Scope(INNERMOST.get());
    INNERMOST.set(scope);
    return scope;
  }

  /**
   * Returns what {@code make} gives, and lets no scope that is now open close anything that it
   * makes. Use it for a cache or a static field that may first be filled inside a scope.
   */
  public static <T> T outside(Supplier<T> make) {
    Scope innermost = INNERMOST.get();
    INNERMOST.remove();
    try {
      return make.get();
    } finally {
      setInnermost(innermost);
    }
  }

  private static void setInnermost(Scope scope) {
    if (scope == null) {
      INNERMOST.remove();
    } else {
      INNERMOST.set(scope);
    }
  }

  /** Gives a new resource to this thread's innermost scope, if it has one. */
  static Resource adopt(Resource resource) {
    giveTo(INNERMOST.get(), resource);
    return resource;
  }

  /** A scope that has been closed out of turn, or by another thread, is passed over. */
  private static void giveTo(Scope first, Resource resource) {
    Scope scope = first;
    while (scope != null && !scope.add(resource)) scope = scope.outer;
  }

  private synchronized boolean add(Resource resource) {
    if (isClosed)
      return false;
    // A long loop that closes its own tensors must not fill the list.
    if (resources.size() >= sizeToPruneAt) {
      resources.removeIf(Resource::isClosed);
      sizeToPruneAt = Math.max(FIRST_PRUNING, 2 * resources.size());
    }
    return resources.add(resource);
  }

  /**
   * Lets an object outlive this scope, and returns it. It then belongs to the enclosing scope, or
   * to the caller if there is none. Keeping a view keeps its source, and keeping a {@link TopK}
   * keeps both tensors. An object that this scope does not own is left as it is.
   */
  public <T extends AutoCloseable> T keep(T object) {
    if (object instanceof Tensor tensor) {
      handOver(tensor.memory.resource);
    } else if (object instanceof TopK both) {
      keep(both.values());
      keep(both.indices());
    } else if (object instanceof Expression expression) {
      handOver(expression.resource);
    } else if (object instanceof Graph graph) {
      handOver(graph.resource);
    } else if (object instanceof Event event) {
      handOver(event.resource);
    } else if (object instanceof Stream stream) {
      handOver(stream.resource);
    } else if (object instanceof Handle handle) {
      handOver(handle.resource);
    }
    return object;
  }

  /** Keeps each of the tensors, and returns the array. */
  public Tensor[] keep(Tensor[] tensors) {
    for (Tensor tensor : tensors) keep(tensor);
    return tensors;
  }

  /** Keeps each of the tensors that {@code applyEach} has returned, and returns the array. */
  public Tensor[][] keep(Tensor[][] items) {
    for (Tensor[] tensors : items) keep(tensors);
    return items;
  }

  private synchronized void handOver(Resource resource) {
    int place = resources.lastIndexOf(resource);
    if (place >= 0)
      giveTo(outer, resources.remove(place));
  }

  /** Closes what it owns, the newest first. */
  @Override
  public synchronized void close() {
    isClosed = true;
    while (!resources.isEmpty()) resources.remove(resources.size() - 1).close();
    if (INNERMOST.get() == this)
      setInnermost(outer);
  }
}
