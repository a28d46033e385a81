package org.tadwise;

import java.util.Arrays;
import java.util.Objects;

/**
 * Where a tensor's elements lie, counted in elements. Its arrays are never changed or handed out.
 */
record Layout(long[] shape, long[] strides, long offset) {
  Layout {
    require(shape.length <= 32 && shape.length == strides.length,
        "a tensor has at most 32 axes, and a stride for each");
    count(shape);
  }

  static void require(boolean holds, String message) {
    if (!holds)
      throw new IllegalArgumentException(message);
  }

  static long count(long[] shape) {
    long count = 1;
    for (long extent : shape) {
      require(extent >= 0, "an extent may not be negative");
      count = Math.multiplyExact(count, extent);
    }
    return count;
  }

  static Layout dense(long[] given, long offset) {
    long[] shape = given.clone();
    long[] strides = new long[shape.length];
    for (int axis = shape.length - 1; axis >= 0; axis--)
      strides[axis] = axis + 1 == shape.length ? 1 : strides[axis + 1] * shape[axis + 1];
    return new Layout(shape, strides, offset);
  }

  static int axisOf(int axis, int rank) {
    if (axis < -rank || axis >= rank)
      throw new IllegalArgumentException("axis " + axis + " is out of range for rank " + rank);
    return axis < 0 ? axis + rank : axis;
  }

  void checkWithin(long capacity) {
    if (count(shape) == 0)
      return;
    long lowest = offset;
    long highest = offset;
    for (int axis = 0; axis < shape.length; axis++) {
      long reach = Math.multiplyExact(strides[axis], shape[axis] - 1);
      lowest = Math.addExact(lowest, Math.min(reach, 0));
      highest = Math.addExact(highest, Math.max(reach, 0));
    }
    if (lowest >= 0 && highest < capacity)
      return;
    throw new IndexOutOfBoundsException("the view spans elements " + lowest + " to " + highest
        + ", but its memory holds " + capacity);
  }

  Layout slice(int given, long start, long end, long step) {
    int axis = axisOf(given, shape.length);
    require(step > 0, "step must be above 0");
    Objects.checkFromToIndex(start, end, shape[axis]);
    Layout sliced = new Layout(shape.clone(), strides.clone(), offset + start * strides[axis]);
    sliced.shape[axis] = start == end ? 0 : (end - start - 1) / step + 1;
    sliced.strides[axis] *= sliced.shape[axis] > 1 ? step : 1;
    return sliced;
  }

  Layout select(int given, long index) {
    int axis = axisOf(given, shape.length);
    if (index < -shape[axis] || index >= shape[axis]) {
      throw new IndexOutOfBoundsException(
          "index " + index + " is out of range for an axis of extent " + shape[axis]);
    }
    long position = index < 0 ? index + shape[axis] : index;
    return new Layout(
        without(shape, axis), without(strides, axis), offset + position * strides[axis]);
  }

  /** One element, by an index for each axis; or by none, if there is only one element. */
  Layout element(long[] indices) {
    if (indices.length == 0 && count(shape) == 1)
      return dense(indices, offset);
    if (indices.length != shape.length) {
      throw new IllegalArgumentException("the shape " + Arrays.toString(shape)
          + " needs an index for each axis, but got " + indices.length);
    }
    Layout element = this;
    for (long index : indices) element = element.select(0, index);
    return element;
  }

  Layout unsqueeze(int given) {
    int axis = axisOf(given, shape.length + 1);
    long stride = axis == shape.length ? 1 : strides[axis] * shape[axis];
    return new Layout(with(shape, axis, 1), with(strides, axis, stride), offset);
  }

  private static long[] without(long[] values, int place) {
    long[] fewer = Arrays.copyOf(values, values.length - 1);
    System.arraycopy(values, place + 1, fewer, place, fewer.length - place);
    return fewer;
  }

  private static long[] with(long[] values, int place, long value) {
    long[] more = Arrays.copyOf(values, values.length + 1);
    System.arraycopy(values, place, more, place + 1, values.length - place);
    more[place] = value;
    return more;
  }

  Layout transpose(int[] order) {
    int rank = shape.length;
    int[] axes = Arrays.stream(order).map(axis -> axisOf(axis, rank)).distinct().toArray();
    require(order.length == 0 || (axes.length == rank && order.length == rank),
        "the order must name each axis once");
    Layout turned = new Layout(shape.clone(), strides.clone(), offset);
    for (int axis = 0; axis < rank; axis++) {
      int source = order.length == 0 ? rank - 1 - axis : axes[axis];
      turned.shape[axis] = shape[source];
      turned.strides[axis] = strides[source];
    }
    return turned;
  }

  Layout reshape(long[] wanted) {
    Layout reshaped = dense(withInferredExtent(wanted), offset);
    if (count(reshaped.shape) != count(shape)) {
      throw new IllegalArgumentException("the shape " + Arrays.toString(wanted)
          + " has another number of elements than " + Arrays.toString(shape));
    }
    require(isDense(), "only a dense tensor can be reshaped; copy it first");
    return reshaped;
  }

  private long[] withInferredExtent(long[] wanted) {
    long[] extents = wanted.clone();
    int inferred = -1;
    for (int axis = 0; axis < extents.length; axis++) {
      if (extents[axis] != -1)
        continue;
      require(inferred < 0, "only one extent may be -1");
      inferred = axis;
      extents[axis] = 1;
    }
    if (inferred >= 0) {
      require(count(extents) > 0, "an extent of -1 cannot be inferred beside one of 0");
      extents[inferred] = count(shape) / count(extents);
    }
    return extents;
  }

  /** Says whether the elements lie side by side, in row-major order. */
  boolean isDense() {
    long denseStride = 1;
    for (int axis = shape.length - 1; axis >= 0; axis--) {
      if (shape[axis] != 1 && strides[axis] != denseStride)
        return count(shape) == 0;
      denseStride *= shape[axis];
    }
    return true;
  }

  Layout broadcastTo(long[] wanted) {
    Layout wide = new Layout(wanted.clone(), new long[wanted.length], offset);
    int skipped = wanted.length - shape.length;
    for (int axis = 0; axis < shape.length; axis++) {
      require(skipped >= 0 && (shape[axis] == 1 || shape[axis] == wide.shape[skipped + axis]),
          Arrays.toString(shape) + " does not broadcast to " + Arrays.toString(wanted));
      if (shape[axis] != 1)
        wide.strides[skipped + axis] = strides[axis];
    }
    return wide;
  }
}
