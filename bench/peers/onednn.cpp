// oneDNN's softmax and reduction of a dense tensor, for ctypes.
#include <dnnl.hpp>

namespace {

struct Prepared {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  dnnl::memory::desc source;
  dnnl::memory::desc target;
  dnnl::primitive primitive;
};

dnnl::memory::desc dense(const dnnl::memory::dims& shape, int data_type) {
  dnnl::memory::dims strides(shape.size(), 1);
  for (size_t axis = shape.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * shape[axis];
  return {shape, static_cast<dnnl::memory::data_type>(data_type), strides};
}

}  // namespace

// `algorithm` is 0 for softmax, and then sum, max, min and product; `axes` is a bit set.
extern "C" Prepared* prepare(int algorithm, int data_type, int rank, const int64_t* extents,
                             int axes) try {
  Prepared prepared;
  dnnl::memory::dims shape(extents, extents + rank);
  prepared.source = dense(shape, data_type);
  for (int axis = 0; axis < rank && algorithm != 0; ++axis)
    shape[axis] = (axes >> axis & 1) != 0 ? 1 : shape[axis];
  prepared.target = dense(shape, data_type);
  const dnnl::algorithm kinds[] = {dnnl::algorithm::softmax_accurate,
                                   dnnl::algorithm::reduction_sum, dnnl::algorithm::reduction_max,
                                   dnnl::algorithm::reduction_min, dnnl::algorithm::reduction_mul};
  if (algorithm == 0) {
    prepared.primitive =
        dnnl::softmax_forward({prepared.engine, dnnl::prop_kind::forward_inference, kinds[0],
                               prepared.source, prepared.target, __builtin_ctz(axes)});
  } else {
    prepared.primitive = dnnl::reduction(
        {prepared.engine, kinds[algorithm], prepared.source, prepared.target, 0, 0});
  }
  return new Prepared(prepared);
} catch (const dnnl::error&) {
  return nullptr;
}

extern "C" void execute(Prepared* prepared, void* source, void* target) {
  prepared->primitive.execute(prepared->stream,
                              {{DNNL_ARG_SRC, {prepared->source, prepared->engine, source}},
                               {DNNL_ARG_DST, {prepared->target, prepared->engine, target}}});
  prepared->stream.wait();
}
