/* Built against the 1.0 header beside it, which is never edited, and run against today's
 * library. The check script also compiles it against today's header, as C99 and as C++. */
#include <dlpack/dlpack.h>
#include <stddef.h>
#include <tadwise/tadwise.h>

#define HOLDS(name, condition) typedef char name[(condition) ? 1 : -1]
#define SAME_PLACE(ours, theirs) \
  HOLDS(place_of_##ours, offsetof(tadwise_tensor, ours) == offsetof(DLTensor, theirs))
#define DTYPE(code, bits) ((code) | (bits) << 8 | 1 << 16)

HOLDS(sizes, sizeof(tadwise_tensor) == sizeof(DLTensor) && sizeof(tadwise_tensor) == 48 &&
                 sizeof(tadwise_dtype) == sizeof(DLDataType) && sizeof(tadwise_error) == 1024);
SAME_PLACE(data, data);
SAME_PLACE(device_type, device.device_type);
SAME_PLACE(device_id, device.device_id);
SAME_PLACE(ndim, ndim);
SAME_PLACE(dtype, dtype);
SAME_PLACE(shape, shape);
SAME_PLACE(strides, strides);
SAME_PLACE(byte_offset, byte_offset);
HOLDS(devices, TADWISE_CPU == (int)kDLCPU && TADWISE_CUDA == (int)kDLCUDA &&
                   TADWISE_CUDA_HOST == (int)kDLCUDAHost &&
                   TADWISE_CUDA_MANAGED == (int)kDLCUDAManaged);
HOLDS(signed_dtypes, TADWISE_I8 == DTYPE(kDLInt, 8) && TADWISE_I16 == DTYPE(kDLInt, 16) &&
                         TADWISE_I32 == DTYPE(kDLInt, 32) && TADWISE_I64 == DTYPE(kDLInt, 64));
HOLDS(unsigned_dtypes, TADWISE_U8 == DTYPE(kDLUInt, 8) && TADWISE_U16 == DTYPE(kDLUInt, 16) &&
                           TADWISE_U32 == DTYPE(kDLUInt, 32) && TADWISE_U64 == DTYPE(kDLUInt, 64));
HOLDS(float_dtypes, TADWISE_F16 == DTYPE(kDLFloat, 16) && TADWISE_F32 == DTYPE(kDLFloat, 32) &&
                        TADWISE_F64 == DTYPE(kDLFloat, 64) && TADWISE_BF16 == DTYPE(kDLBfloat, 16));
/* Debian's DLPack header is older than these codes. */
HOLDS(later_dtypes, TADWISE_BOOL == DTYPE(6, 8) && TADWISE_F8_E4M3FN == DTYPE(10, 8) &&
                        TADWISE_F8_E5M2 == DTYPE(12, 8));
HOLDS(statuses, TADWISE_OK == 0 && TADWISE_INVALID_ARGUMENT == 1 && TADWISE_BAD_EXPRESSION == 2 &&
                    TADWISE_UNSUPPORTED == 3 && TADWISE_NO_DEVICE == 4 &&
                    TADWISE_OUT_OF_MEMORY == 5 && TADWISE_DEVICE_ERROR == 6 &&
                    TADWISE_INTERNAL_ERROR == 7);
HOLDS(ops, TADWISE_SUM == 0 && TADWISE_MAX == 1 && TADWISE_MIN == 2 && TADWISE_PROD == 3 &&
               TADWISE_ASUM == 4 && TADWISE_AMAX == 5 && TADWISE_AMIN == 6 && TADWISE_MEAN == 32 &&
               TADWISE_NORM2 == 33 && TADWISE_LOGSUMEXP == 34 && TADWISE_VARIANCE == 35 &&
               TADWISE_ARGMAX == 36 && TADWISE_ARGMIN == 37);
HOLDS(flags,
      TADWISE_SOFTMAX_LOG == 1 && TADWISE_SOFTMAX_ZERO_MASKED == 2 && TADWISE_ALL_AXES == -1);

int main(void) {
  float one = 3;
  float four[4];
  const int64_t shape[] = {1, 4};
  const tadwise_tensor x = {&one, TADWISE_CPU, 0, 1, TADWISE_F32, shape, NULL, 0};
  const tadwise_tensor row = {four, TADWISE_CPU, 0, 1, TADWISE_F32, shape + 1, NULL, 0};
  tadwise_handle* handle = NULL;
  tadwise_stream* stream = NULL;
  tadwise_expr* expr = NULL;
  const int failed =
      tadwise_handle_create(TADWISE_CPU, 0, &handle, NULL) ||
      tadwise_stream_create(handle, &stream, NULL) ||
      tadwise_expr_compile("x", NULL, "x * index(0)", &expr, NULL) ||
      tadwise_repeat_tads(stream, &x, 0, NULL, &row, NULL) ||
      tadwise_softmax_bias(stream, &row, &x, 0, 0, &row, NULL) ||
      tadwise_element_apply(stream, expr, &row, 1, &row, 1, NULL) ||
      tadwise_reduce_same(stream, TADWISE_SUM, &row, NULL, TADWISE_ALL_AXES, &x, NULL);
  tadwise_expr_destroy(expr);
  tadwise_stream_destroy(stream);
  tadwise_handle_destroy(handle);
  return failed || one != 1.5F || tadwise_version() / 1000000 != 1;
}
