// What a PyTorch tensor means beyond its memory, which DLPack leaves out.
#pragma once

#include "operand.h"

namespace binding {

// Whether autograd would record an operation now: not under no_grad or inference_mode, nor in the
// `forward` of a Function.
bool is_torch_recording();

// Refuses a tensor whose values are not simply those in its memory. It has been read already.
void check_torch_tensor(const Operand& operand);

// Tells autograd that the tensor was written, so that a backward pass that saved it raises an
// error.
void bump_torch_version(nb::handle tensor);
// The same for a sequence of tensors.
void bump_torch_versions(nb::handle tensors);

}  // namespace binding
