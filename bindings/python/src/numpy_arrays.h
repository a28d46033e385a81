// NumPy's arrays are read through its C API: DLPack covers neither ml_dtypes nor, in older
// versions, read-only arrays.
#pragma once

#include "operand.h"

namespace binding {

void import_numpy();
bool is_numpy_array(nb::handle object);
nb::object as_numpy_array(nb::handle object);
void read_numpy_array(nb::handle array, Operand& operand);
// Replaces an input in host memory that is not aligned to its element by a copy that is.
void align_host_input(Operand& operand);
// The strides are in elements and must be dense. Null means row-major order.
nb::object new_numpy_array(const Shape& shape, tadwise_dtype dtype,
                           const int64_t* strides = nullptr);
// An array that shares a row-major tensor's host memory, and keeps `owner` alive.
nb::object numpy_view_of(const tadwise_tensor& dense, nb::handle owner);

}  // namespace binding
