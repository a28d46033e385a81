// Recognises a program of rows that is a plain softmax, as ir/softmax.h writes one.
#pragma once

#include <memory>

#include "core/problem.h"
#include "ir/program.h"

namespace tadwise::cpu {

// A program whose first output is the softmax of `logits`. Its second output, if it has one, is the
// log-sum-exp of the same logits.
struct PlainSoftmax {
  Program logits;
  bool zero_masked = false;
};

// Null for any other program.
std::unique_ptr<PlainSoftmax> find_plain_softmax(const RowsProblem& problem);

}  // namespace tadwise::cpu
