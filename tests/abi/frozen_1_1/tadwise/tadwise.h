/* tadwise: NumPy-style formulas as fused kernels, on NVIDIA GPUs and CPUs.
 *
 * What holds for every call:
 * - The caller supplies the outputs. Broadcasting is NumPy's; negative axes count from the end.
 * - A refused call writes nothing. Descriptors are not kept past the call.
 * - The result is as if all inputs were read before any output is written.
 * - A CPU call is finished when it returns; a CUDA call is queued on its stream.
 * - Objects may be used from several threads at once, and destroyed in any order.
 *
 * Later versions add to this header, and change nothing in it. */
#ifndef TADWISE_H
#define TADWISE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Status. Every call that can fail returns one, and explains a failure in `error` (may be NULL). */

typedef int32_t tadwise_status;
enum {
  TADWISE_OK = 0,
  TADWISE_INVALID_ARGUMENT = 1,
  TADWISE_BAD_EXPRESSION = 2,
  TADWISE_UNSUPPORTED = 3, /* well formed, but past a stated limit or not offered */
  TADWISE_NO_DEVICE = 4,   /* no such GPU, no driver, or no NVRTC */
  TADWISE_OUT_OF_MEMORY = 5,
  TADWISE_DEVICE_ERROR = 6,
  TADWISE_INTERNAL_ERROR = 7
};

typedef struct tadwise_error {
  char message[1024]; /* UTF-8, NUL-terminated */
} tadwise_error;

/* The enumerator's name, such as "TADWISE_OK". The text is static. */
const char* tadwise_status_name(tadwise_status status);
int32_t tadwise_version(void); /* major * 1000000 + minor * 1000 + patch */

/* Tensors. A tadwise_tensor has the layout of DLPack's DLTensor, so one may be cast to the other.
 */

enum { TADWISE_CPU = 1, TADWISE_CUDA = 2, TADWISE_CUDA_HOST = 3, TADWISE_CUDA_MANAGED = 13 };

typedef uint32_t tadwise_dtype; /* DLPack's code | bits << 8 | lanes << 16 */
enum {
  TADWISE_I8 = 0x10800,
  TADWISE_I16 = 0x11000,
  TADWISE_I32 = 0x12000,
  TADWISE_I64 = 0x14000,
  TADWISE_U8 = 0x10801,
  TADWISE_U16 = 0x11001,
  TADWISE_U32 = 0x12001,
  TADWISE_U64 = 0x14001,
  TADWISE_F16 = 0x11002,
  TADWISE_F32 = 0x12002,
  TADWISE_F64 = 0x14002,
  TADWISE_BF16 = 0x11004,
  TADWISE_BOOL = 0x10806,
  TADWISE_F8_E4M3FN = 0x1080A,
  TADWISE_F8_E5M2 = 0x1080C
};

typedef struct tadwise_tensor {
  void* data; /* aligned to its element; may be NULL if the tensor is empty */
  int32_t device_type;
  int32_t device_id;
  int32_t ndim; /* 0 to 32 */
  tadwise_dtype dtype;
  const int64_t* shape;
  const int64_t* strides; /* in elements, of any sign; NULL means dense row-major */
  uint64_t byte_offset;   /* added to `data` */
} tadwise_tensor;

/* Handles and streams. A handle owns one device's threads and compiled kernels. */

typedef struct tadwise_handle tadwise_handle;
typedef struct tadwise_stream tadwise_stream;

/* 1 for TADWISE_CPU. For TADWISE_CUDA, 0 where there is no driver or no GPU. */
int32_t tadwise_device_count(int32_t device_type);
/* A GPU that cannot be used gives TADWISE_NO_DEVICE, and a message that says what to install. */
tadwise_status tadwise_handle_create(int32_t device_type, int32_t device_id,
                                     tadwise_handle** handle, tadwise_error* error);
/* Its streams and allocations keep working. Like every destroy, it takes NULL. */
void tadwise_handle_destroy(tadwise_handle* handle);
/* Keys:
 *   "threads"           the CPU's thread count; "0" is every core that the process may use.
 *                       The environment variable TADWISE_NUM_THREADS gives a new handle's.
 *   "isa"               "auto"; "baseline", "avx2" or "avx512"; or on a GPU "sm_75" and the like
 *   "cache_dir"         where compiled kernels are kept; "" for nowhere
 *   "batch_invariant"   "1" makes the bits of a row's results independent of the other rows; or "0"
 *   "scratch_peak"      the most extra bytes that a call has taken since it was set to "0"
 *   "name", "kernels_compiled"   read-only
 *   "launches"          read-only: how many kernels it has launched; on the CPU, passes over memory
 * A buffer too short for the value and its NUL is refused. A handle that is made while the
 * environment has TADWISE_VERBOSE=1 prints a line about each call to stderr. */
tadwise_status tadwise_handle_set(tadwise_handle* handle, const char* key, const char* value,
                                  tadwise_error* error);
tadwise_status tadwise_handle_get(tadwise_handle* handle, const char* key, char* value,
                                  size_t value_size, tadwise_error* error);

/* On a GPU it does not synchronise with CUDA's default stream. */
tadwise_status tadwise_stream_create(tadwise_handle* handle, tadwise_stream** stream,
                                     tadwise_error* error);
/* Borrows a cudaStream_t; NULL is CUDA's legacy default stream. It must be of the handle's GPU, and
 * of that GPU's primary context or a green context. */
tadwise_status tadwise_stream_wrap(tadwise_handle* handle, void* native, tadwise_stream** stream,
                                   tadwise_error* error);
/* The cudaStream_t; NULL on the CPU. */
void* tadwise_stream_native(const tadwise_stream* stream);
/* Waits for the queued work. It reports, once, wrong counts, indices or offsets that a GPU found.
 */
tadwise_status tadwise_stream_synchronize(tadwise_stream* stream, tadwise_error* error);
/* Later work on `stream` waits for the work now queued on `other`. */
tadwise_status tadwise_stream_wait(tadwise_stream* stream, tadwise_stream* other,
                                   tadwise_error* error);
/* Queued work still runs. */
void tadwise_stream_destroy(tadwise_stream* stream);

/* Memory, for callers with no CUDA binding of their own. */

/* Aligned to 256 bytes; NULL for 0 bytes. GPU memory is allocated and freed in stream order, and
 * host memory is usable on return. A CPU stream allocates only TADWISE_CPU memory. */
tadwise_status tadwise_alloc(tadwise_stream* stream, int32_t device_type, size_t bytes, void** data,
                             tadwise_error* error);
/* With a NULL stream (a finalizer's case) it first waits for the work queued on the device. While
 * tadwise_graph_begin has a GPU's stream recording, such a free is put off until that ends. */
tadwise_status tadwise_free(tadwise_stream* stream, void* data, tadwise_error* error);
/* Broadcasts, restrides and converts, within a device or between the host and the stream's GPU. */
tadwise_status tadwise_copy(tadwise_stream* stream, const tadwise_tensor* x,
                            const tadwise_tensor* out, tadwise_error* error);

/* Expressions: immutable, and tied to no device, dtype or shape.
 *   ("a, b", NULL, "max(a + b, 0)")
 *   ("w, m, g, lr", "w, m", "m = 0.9 * m + g; w -= lr * m") */

typedef struct tadwise_expr tadwise_expr;

/* `inputs` and `outputs` are names with commas between, or NULL for none. With no outputs, the
 * last statement of `body` is a bare expression, and is the one output. */
tadwise_status tadwise_expr_compile(const char* inputs, const char* outputs, const char* body,
                                    tadwise_expr** expr, tadwise_error* error);
void tadwise_expr_destroy(tadwise_expr* expr);
/* How many inputs and outputs it has; 0 for NULL. */
int32_t tadwise_expr_input_count(const tadwise_expr* expr);
int32_t tadwise_expr_output_count(const tadwise_expr* expr);
/* The dtype that a binding should allocate for each output of tadwise_element_apply, given these
 * inputs. It reads only their dtype and ndim. For a reduction, ask tadwise_reduce_results. */
tadwise_status tadwise_expr_result_dtypes(const tadwise_expr* expr, const tadwise_tensor* inputs,
                                          int32_t input_count, tadwise_dtype* dtypes,
                                          int32_t output_count, tadwise_error* error);

/* The four operations. */

/* LOG gives the logarithms. With ZERO_MASKED, a row of only -inf gives zeros, and not NaN. */
enum { TADWISE_SOFTMAX_LOG = 1, TADWISE_SOFTMAX_ZERO_MASKED = 2 };

/* out = softmax(x + bias) along `axis`. The bias broadcasts to x; each has any float dtype. */
tadwise_status tadwise_softmax_bias(tadwise_stream* stream, const tadwise_tensor* x,
                                    const tadwise_tensor* bias /* may be NULL */, int32_t axis,
                                    uint32_t flags, const tadwise_tensor* out,
                                    tadwise_error* error);

/* Evaluates `expr` over the outputs' one shape, in one pass. An output may be an input. A rank-0
 * input in TADWISE_CPU memory is passed by value, on any stream. */
tadwise_status tadwise_element_apply(tadwise_stream* stream, const tadwise_expr* expr,
                                     const tadwise_tensor* inputs, int32_t input_count,
                                     const tadwise_tensor* outputs, int32_t output_count,
                                     tadwise_error* error);

/* numpy.repeat along `axis`, converting to out's dtype. `counts` is an integer tensor, on the host
 * or the GPU, of one count or one for each index; NULL means the count that out's extent implies.
 */
tadwise_status tadwise_repeat_tads(tadwise_stream* stream, const tadwise_tensor* x, int32_t axis,
                                   const tadwise_tensor* counts /* may be NULL */,
                                   const tadwise_tensor* out, tadwise_error* error);

typedef int32_t tadwise_reduce_op;
enum {
  /* libnd4j's numbers. */
  TADWISE_SUM = 0,
  TADWISE_MAX = 1,
  TADWISE_MIN = 2,
  TADWISE_PROD = 3,
  TADWISE_ASUM = 4,
  TADWISE_AMAX = 5,
  TADWISE_AMIN = 6,
  /* For tadwise_reduce_expr alone. */
  TADWISE_MEAN = 32,
  TADWISE_NORM2 = 33,
  TADWISE_LOGSUMEXP = 34,
  TADWISE_VARIANCE = 35,
  TADWISE_ARGMAX = 36,
  TADWISE_ARGMIN = 37
};
enum { TADWISE_ALL_AXES = -1 }; /* as axis_count */

/* Reduces any set of axes; with none, each element alone. `out` has x's dtype, and the reduced axes
 * dropped or kept as 1. ASUM, AMAX and AMIN work on magnitudes. */
tadwise_status tadwise_reduce_same(tadwise_stream* stream, tadwise_reduce_op op,
                                   const tadwise_tensor* x, const int32_t* axes, int32_t axis_count,
                                   const tadwise_tensor* out, tadwise_error* error);

/* Their companions and fused forms. A NULL `expr` stands for its single input. */

/* numpy.tile, with the repetitions that out's shape implies, converting to out's dtype. */
tadwise_status tadwise_tile(tadwise_stream* stream, const tadwise_tensor* x,
                            const tadwise_tensor* out, tadwise_error* error);

/* dx = y * (dy - sum(dy * y)); or with TADWISE_SOFTMAX_LOG, dy - exp(y) * sum(dy). */
tadwise_status tadwise_softmax_grad(tadwise_stream* stream, const tadwise_tensor* y,
                                    const tadwise_tensor* dy, int32_t axis, uint32_t flags,
                                    const tadwise_tensor* dx, tadwise_error* error);

/* The softmax of an expression over out's shape. `logsumexp` has the axis dropped or kept as 1. */
tadwise_status tadwise_softmax_expr(tadwise_stream* stream, const tadwise_expr* expr,
                                    const tadwise_tensor* inputs, int32_t input_count, int32_t axis,
                                    uint32_t flags, const tadwise_tensor* out,
                                    const tadwise_tensor* logsumexp /* may be NULL */,
                                    tadwise_error* error);

/* outputs[i] is the expression's output i reduced by ops[i]; with one output, every op reduces it.
 */
tadwise_status tadwise_reduce_expr(tadwise_stream* stream, const tadwise_expr* expr,
                                   const tadwise_tensor* inputs, int32_t input_count,
                                   const int32_t* axes, int32_t axis_count,
                                   const tadwise_reduce_op* ops, const tadwise_tensor* outputs,
                                   int32_t output_count, tadwise_error* error);

/* Any formula, since version 1.1. */

/* Evaluates an expression that may reduce and scan, with NumPy's meaning for keepdims=True:
 *   ("x, w", NULL, "x * rsqrt(mean(x * x) + 1e-6) * w")
 * `axes` are those of each such function that names none. Outputs may differ in shape. */
tadwise_status tadwise_apply(tadwise_stream* stream, const tadwise_expr* expr,
                             const tadwise_tensor* inputs, int32_t input_count, const int32_t* axes,
                             int32_t axis_count, const tadwise_tensor* outputs,
                             int32_t output_count, tadwise_error* error);

/* tadwise_apply for each of `item_count` items, in few launches. Item i has the inputs from
 * inputs[i * input_count] on, and the outputs from outputs[i * output_count] on. Items may differ
 * in shape and dtype. An output that overlaps another item's operand is refused. */
tadwise_status tadwise_apply_each(tadwise_stream* stream, const tadwise_expr* expr,
                                  const tadwise_tensor* inputs, int32_t input_count,
                                  const int32_t* axes, int32_t axis_count,
                                  const tadwise_tensor* outputs, int32_t output_count,
                                  int32_t item_count, tadwise_error* error);

/* What to allocate, since version 1.1. These read no data, so a binding can ask before it has any.
 * A NULL `expr` stands for its single input. */

typedef struct tadwise_result {
  tadwise_dtype dtype;
  int32_t ndim;
  int64_t shape[32];
} tadwise_result;

/* The outputs of tadwise_apply. `shape` takes part in broadcasting as an input's would; pass NULL
 * and 0 where the inputs say it all. */
tadwise_status tadwise_apply_results(const tadwise_expr* expr, const tadwise_tensor* inputs,
                                     int32_t input_count, const int32_t* axes, int32_t axis_count,
                                     const int64_t* shape, int32_t ndim, tadwise_result* results,
                                     int32_t output_count, tadwise_error* error);

/* The outputs of tadwise_element_apply, in the shape to which the inputs broadcast. These are also
 * the values that a softmax, a top-k or a draw is taken of. */
tadwise_status tadwise_element_results(const tadwise_expr* expr, const tadwise_tensor* inputs,
                                       int32_t input_count, tadwise_result* results,
                                       int32_t output_count, tadwise_error* error);

enum { TADWISE_RESULTS_KEEP_AXES = 1 }; /* reduced axes are kept as 1, and not dropped */

/* The outputs of tadwise_reduce_expr. A float keeps its dtype, and a position is I64. For integers
 * and bools, SUM, ASUM and PROD give I64 (U64 if unsigned), and MEAN, NORM2, LOGSUMEXP and VARIANCE
 * give F64. With no axes, it gives the dtypes for tadwise_reduce_segments, and the values' shape.
 */
tadwise_status tadwise_reduce_results(const tadwise_expr* expr, const tadwise_tensor* inputs,
                                      int32_t input_count, const int32_t* axes, int32_t axis_count,
                                      const tadwise_reduce_op* ops, uint32_t flags,
                                      tadwise_result* results, int32_t output_count,
                                      tadwise_error* error);

/* Scattering and selecting, since version 1.1. A NULL `expr` stands for its single input. */

enum { TADWISE_SET = 64 }; /* a tadwise_reduce_op for tadwise_scatter alone */
/* With SKIP_OUT_OF_RANGE, such an index drops its value, and is no error. UNIQUE is the caller's
 * promise that no two values meet. */
enum { TADWISE_SCATTER_SKIP_OUT_OF_RANGE = 1, TADWISE_SCATTER_UNIQUE = 2 };

/* Combines each value into `out` at its own coordinates, but at `index` along `axis`: the inverse
 * of gather. `op` is SET, SUM, MAX or MIN. With SET, the last of several values wins. The bits of
 * the result never depend on timing. */
tadwise_status tadwise_scatter(tadwise_stream* stream, const tadwise_expr* expr,
                               const tadwise_tensor* inputs, int32_t input_count,
                               const tadwise_tensor* index, int32_t axis, tadwise_reduce_op op,
                               uint32_t flags, const tadwise_tensor* out, tadwise_error* error);

/* tadwise_reduce_expr over each range from offsets[i] to offsets[i + 1] along `axis`: with SUM, the
 * gradient of tadwise_repeat_tads. The offsets are integers, on the host or the GPU. */
tadwise_status tadwise_reduce_segments(tadwise_stream* stream, const tadwise_expr* expr,
                                       const tadwise_tensor* inputs, int32_t input_count,
                                       int32_t axis, const tadwise_tensor* offsets,
                                       const tadwise_reduce_op* ops, const tadwise_tensor* outputs,
                                       int32_t output_count, tadwise_error* error);

enum { TADWISE_TOP_K_SMALLEST = 1 };

/* The k largest values along `axis`, in order, and their positions. k is the outputs' extent there,
 * and is at most 4096. Of equal values the first comes first. Either output may be NULL. */
tadwise_status tadwise_top_k(tadwise_stream* stream, const tadwise_expr* expr,
                             const tadwise_tensor* inputs, int32_t input_count, int32_t axis,
                             uint32_t flags, const tadwise_tensor* values,
                             const tadwise_tensor* indices, tadwise_error* error);

/* Draws one position from the softmax of each row of logits, after the filters. A filter or seed is
 * one number, or one for each row. The filters and `logprobs` may be NULL. A row with NaN or +inf,
 * or with only -inf, gives the token -1. */
tadwise_status tadwise_sample(tadwise_stream* stream, const tadwise_expr* expr,
                              const tadwise_tensor* inputs, int32_t input_count, int32_t axis,
                              const tadwise_tensor* top_k, const tadwise_tensor* top_p,
                              const tadwise_tensor* min_p, const tadwise_tensor* seed,
                              const tadwise_tensor* tokens, const tadwise_tensor* logprobs,
                              tadwise_error* error);

/* Graphs, on both devices, since version 1.1. The calls on a stream between begin and end are
 * checked and recorded, but not run. Meanwhile, alloc, free, synchronize, events and other graphs
 * give TADWISE_UNSUPPORTED on that stream. A refused call leaves the recording usable.
 *
 * A graph keeps its handle, its expressions and its scratch memory alive. The caller keeps the
 * operands, those of rank 0 too. A number that changes between launches must be in the memory of
 * the stream's own device, or pinned. */

typedef struct tadwise_graph tadwise_graph;

tadwise_status tadwise_graph_begin(tadwise_stream* stream, tadwise_error* error);
tadwise_status tadwise_graph_end(tadwise_stream* stream, tadwise_graph** graph,
                                 tadwise_error* error);
/* Runs the recorded calls on any stream of the same device. Launches of one graph run in turn. */
tadwise_status tadwise_graph_launch(tadwise_stream* stream, tadwise_graph* graph,
                                    tadwise_error* error);
/* Queued launches still run. */
void tadwise_graph_destroy(tadwise_graph* graph);

/* Events, on both devices, since version 1.1. An event is a point in a stream's work. */

typedef struct tadwise_event tadwise_event;

tadwise_status tadwise_event_create(tadwise_handle* handle, tadwise_event** event,
                                    tadwise_error* error);
/* Moves the event to the end of the work now queued on `stream`, which is of the same device. */
tadwise_status tadwise_event_record(tadwise_stream* stream, tadwise_event* event,
                                    tadwise_error* error);
/* An event that was never recorded is done. */
tadwise_status tadwise_event_query(tadwise_event* event, int32_t* is_done, tadwise_error* error);
tadwise_status tadwise_event_synchronize(tadwise_event* event, tadwise_error* error);
/* Waits for both, which must have been recorded, on one device. */
tadwise_status tadwise_event_elapsed(tadwise_event* start, tadwise_event* end, double* seconds,
                                     tadwise_error* error);
void tadwise_event_destroy(tadwise_event* event);

#ifdef __cplusplus
}
#endif
#endif
