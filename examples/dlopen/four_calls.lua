-- The four calls by dlopen alone. Usage: luajit four_calls.lua path/to/libtadwise.so.1
local ffi = require("ffi")
ffi.cdef([[
typedef struct {
  float* data;
  int32_t device_type, device_id, ndim;
  uint32_t dtype;
  const int64_t *shape, *strides;
  uint64_t byte_offset;
} tensor;
int32_t tadwise_handle_create(int32_t, int32_t, void**, char*);
int32_t tadwise_stream_create(void*, void**, char*);
int32_t tadwise_expr_compile(const char*, const char*, const char*, void**, char*);
int32_t tadwise_repeat_tads(void*, tensor*, int32_t, tensor*, tensor*, char*);
int32_t tadwise_softmax_bias(void*, tensor*, tensor*, int32_t, uint32_t, tensor*, char*);
int32_t tadwise_element_apply(void*, void*, tensor*, int32_t, tensor*, int32_t, char*);
int32_t tadwise_reduce_same(void*, int32_t, tensor*, const int32_t*, int32_t, tensor*, char*);
void tadwise_expr_destroy(void*);
void tadwise_stream_destroy(void*);
void tadwise_handle_destroy(void*);
]])
local CPU, F32, SUM, ALL_AXES = 1, 0x12002, 0, -1
local lib, message, kept = ffi.load(arg[1]), ffi.new("char[1024]"), {}

local function check(status) assert(status == 0, ffi.string(message)) end

local function vector(values)
  local data, shape = ffi.new("float[?]", #values, values), ffi.new("int64_t[1]", #values)
  kept[#kept + 1] = { data, shape } -- a descriptor does not keep them from the collector
  return ffi.new("tensor", data, CPU, 0, 1, F32, shape)
end

local handle, stream, expr = ffi.new("void*[1]"), ffi.new("void*[1]"), ffi.new("void*[1]")
check(lib.tadwise_handle_create(CPU, 0, handle, message))
check(lib.tadwise_stream_create(handle[0], stream, message))
check(lib.tadwise_expr_compile("p", nil, "p * index(0)", expr, message))

local row, mean = vector({ 0, 0, 0, 0 }), vector({ 0 })
check(lib.tadwise_repeat_tads(stream[0], vector({ 1, 2 }), 0, nil, row, message))
check(lib.tadwise_softmax_bias(stream[0], row, vector({ 1, 1, 0, 0 }), 0, 0, row, message))
check(lib.tadwise_element_apply(stream[0], expr[0], row, 1, row, 1, message))
check(lib.tadwise_reduce_same(stream[0], SUM, row, nil, ALL_AXES, mean, message))
print("The mean of a fair draw from 0 to 3 is " .. mean.data[0])
assert(mean.data[0] == 1.5)

lib.tadwise_expr_destroy(expr[0])
lib.tadwise_stream_destroy(stream[0])
lib.tadwise_handle_destroy(handle[0])
