/* tadwise: fused softmax, elementwise expressions, repeats and reductions. */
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

const char* tadwise_status_name(tadwise_status status);
int32_t tadwise_version(void); /* major * 1000000 + minor * 1000 + patch */

/* Tensors. A tadwise_tensor has the layout of DLPack's DLTensor, so one may be cast to the other. */

enum { TADWISE_CPU = 1, TADWISE_CUDA = 2, TADWISE_CUDA_HOST = 3, TADWISE_CUDA_MANAGED = 13 };

typedef uint32_t tadwise_dtype; /* DLPack's code | bits << 8 | lanes << 16 */
enum {
  TADWISE_I8 = 0x10800, TADWISE_I16 = 0x11000, TADWISE_I32 = 0x12000, TADWISE_I64 = 0x14000,
  TADWISE_U8 = 0x10801, TADWISE_U16 = 0x11001, TADWISE_U32 = 0x12001, TADWISE_U64 = 0x14001,
  TADWISE_F16 = 0x11002, TADWISE_F32 = 0x12002, TADWISE_F64 = 0x14002, TADWISE_BF16 = 0x11004,
  TADWISE_BOOL = 0x10806, TADWISE_F8_E4M3FN = 0x1080A, TADWISE_F8_E5M2 = 0x1080C
};

typedef struct tadwise_tensor {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t ndim;
  tadwise_dtype dtype;
  const int64_t* shape;
  const int64_t* strides; /* in elements, of any sign; NULL means dense row-major */
  uint64_t byte_offset;
} tadwise_tensor;

/* Handles and streams. A handle owns one device's threads and compiled kernels. */

typedef struct tadwise_handle tadwise_handle;
typedef struct tadwise_stream tadwise_stream;

int32_t tadwise_device_count(int32_t device_type);
tadwise_status tadwise_handle_create(int32_t device_type, int32_t device_id,
                                     tadwise_handle** handle, tadwise_error* error);
void tadwise_handle_destroy(tadwise_handle* handle);
/* Keys: "threads", "isa", "cache_dir"; read-only "name", "kernels_compiled". A short buffer is refused. */
tadwise_status tadwise_handle_set(tadwise_handle* handle, const char* key, const char* value,
                                  tadwise_error* error);
tadwise_status tadwise_handle_get(tadwise_handle* handle, const char* key, char* value,
                                  size_t value_size, tadwise_error* error);

tadwise_status tadwise_stream_create(tadwise_handle* handle, tadwise_stream** stream,
                                     tadwise_error* error);
/* Borrows a cudaStream_t; NULL is CUDA's legacy default stream. */
tadwise_status tadwise_stream_wrap(tadwise_handle* handle, void* native, tadwise_stream** stream,
                                   tadwise_error* error);
void* tadwise_stream_native(const tadwise_stream* stream);
tadwise_status tadwise_stream_synchronize(tadwise_stream* stream, tadwise_error* error);
/* Later work on `stream` waits for the work now queued on `other`. */
tadwise_status tadwise_stream_wait(tadwise_stream* stream, tadwise_stream* other,
                                   tadwise_error* error);
void tadwise_stream_destroy(tadwise_stream* stream);

/* Memory, for callers with no CUDA binding of their own. */

tadwise_status tadwise_alloc(tadwise_stream* stream, int32_t device_type, size_t bytes, void** data,
                             tadwise_error* error);
/* With a NULL stream (a finalizer's case) it first waits for the work queued on the device. */
tadwise_status tadwise_free(tadwise_stream* stream, void* data, tadwise_error* error);
/* Broadcasts, restrides and converts, within a device or between the host and the stream's GPU. */
tadwise_status tadwise_copy(tadwise_stream* stream, const tadwise_tensor* x,
                            const tadwise_tensor* out, tadwise_error* error);

/* Expressions: immutable, and tied to no device, dtype or shape.
 *   ("a, b", NULL, "max(a + b, 0)")
 *   ("w, m, g, lr", "w, m", "m = 0.9 * m + g; w -= lr * m") */

typedef struct tadwise_expr tadwise_expr;

tadwise_status tadwise_expr_compile(const char* inputs, const char* outputs, const char* body,
                                    tadwise_expr** expr, tadwise_error* error);
void tadwise_expr_destroy(tadwise_expr* expr);
/* How many inputs and outputs it has; 0 for NULL. */
int32_t tadwise_expr_input_count(const tadwise_expr* expr);
int32_t tadwise_expr_output_count(const tadwise_expr* expr);
/* The dtype that a binding should allocate for each output, given these inputs. */
tadwise_status tadwise_expr_result_dtypes(const tadwise_expr* expr, const tadwise_tensor* inputs,
                                          int32_t input_count, tadwise_dtype* dtypes,
                                          int32_t output_count, tadwise_error* error);

/* The four operations. */

enum { TADWISE_SOFTMAX_LOG = 1, TADWISE_SOFTMAX_ZERO_MASKED = 2 };

tadwise_status tadwise_softmax_bias(tadwise_stream* stream, const tadwise_tensor* x,
                                    const tadwise_tensor* bias /* may be NULL */, int32_t axis,
                                    uint32_t flags, const tadwise_tensor* out,
                                    tadwise_error* error);

tadwise_status tadwise_element_apply(tadwise_stream* stream, const tadwise_expr* expr,
                                     const tadwise_tensor* inputs, int32_t input_count,
                                     const tadwise_tensor* outputs, int32_t output_count,
                                     tadwise_error* error);

tadwise_status tadwise_repeat_tads(tadwise_stream* stream, const tadwise_tensor* x, int32_t axis,
                                   const tadwise_tensor* counts /* may be NULL */,
                                   const tadwise_tensor* out, tadwise_error* error);

typedef int32_t tadwise_reduce_op;
enum {
  /* libnd4j's numbers. */
  TADWISE_SUM = 0, TADWISE_MAX = 1, TADWISE_MIN = 2, TADWISE_PROD = 3,
  TADWISE_ASUM = 4, TADWISE_AMAX = 5, TADWISE_AMIN = 6,
  /* For tadwise_reduce_expr alone. */
  TADWISE_MEAN = 32, TADWISE_NORM2 = 33, TADWISE_LOGSUMEXP = 34, TADWISE_VARIANCE = 35,
  TADWISE_ARGMAX = 36, TADWISE_ARGMIN = 37
};
enum { TADWISE_ALL_AXES = -1 }; /* as axis_count */

tadwise_status tadwise_reduce_same(tadwise_stream* stream, tadwise_reduce_op op,
                                   const tadwise_tensor* x, const int32_t* axes, int32_t axis_count,
                                   const tadwise_tensor* out, tadwise_error* error);

/* Their companions and fused forms. A NULL `expr` stands for its single input. */

tadwise_status tadwise_tile(tadwise_stream* stream, const tadwise_tensor* x,
                            const tadwise_tensor* out, tadwise_error* error);

tadwise_status tadwise_softmax_grad(tadwise_stream* stream, const tadwise_tensor* y,
                                    const tadwise_tensor* dy, int32_t axis, uint32_t flags,
                                    const tadwise_tensor* dx, tadwise_error* error);

tadwise_status tadwise_softmax_expr(tadwise_stream* stream, const tadwise_expr* expr,
                                    const tadwise_tensor* inputs, int32_t input_count, int32_t axis,
                                    uint32_t flags, const tadwise_tensor* out,
                                    const tadwise_tensor* logsumexp /* may be NULL */,
                                    tadwise_error* error);

/* outputs[i] is the expression's output i reduced by ops[i]; with one output, every op reduces it. */
tadwise_status tadwise_reduce_expr(tadwise_stream* stream, const tadwise_expr* expr,
                                   const tadwise_tensor* inputs, int32_t input_count,
                                   const int32_t* axes, int32_t axis_count,
                                   const tadwise_reduce_op* ops, const tadwise_tensor* outputs,
                                   int32_t output_count, tadwise_error* error);

#ifdef __cplusplus
}
#endif
#endif
