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
nb::object new_numpy_array(const Shape& shape, tadwise_dtype dtype);

}  // namespace binding
