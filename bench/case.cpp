#include "case.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace bench {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::vector<int64_t> integers(const std::string& text) {
  std::vector<int64_t> values;
  for (const std::string& part : split(text, ',')) values.push_back(std::stoll(part));
  return values;
}

tadwise_dtype dtype_named(const std::string& name) {
  static const std::map<std::string, tadwise_dtype> kDTypes = {
      {"f32", TADWISE_F32},   {"f64", TADWISE_F64},   {"f16", TADWISE_F16},
      {"bf16", TADWISE_BF16}, {"i8", TADWISE_I8},     {"u8", TADWISE_U8},
      {"i32", TADWISE_I32},   {"i64", TADWISE_I64},   {"f8_e4m3fn", TADWISE_F8_E4M3FN},
      {"i16", TADWISE_I16},   {"bool", TADWISE_BOOL}, {"f8_e5m2", TADWISE_F8_E5M2}};
  return kDTypes.at(name);
}

// NumPy's .T, .permute(...) and [start:stop, ...].
void apply_view(Operand& operand, const std::string& view) {
  if (view == ".T") return apply_view(operand, ".permute(1,0)");
  if (view.starts_with(".permute(")) {
    const Operand before = operand;
    const std::vector<int64_t> order = integers(view.substr(view.find('(') + 1));
    for (size_t axis = 0; axis < order.size(); ++axis) {
      operand.shape[axis] = before.shape[order[axis]];
      operand.strides[axis] = before.strides[order[axis]];
    }
  } else if (!view.empty()) {
    size_t axis = 0;
    for (const std::string& range : split(view.substr(1, view.size() - 2), ',')) {
      const int64_t start = range.front() == ':' ? 0 : std::stoll(range);
      if (range.back() != ':') operand.shape[axis] = std::stoll(range.substr(range.find(':') + 1));
      operand.shape[axis] -= start;
      operand.offset += start * operand.strides[axis++];
    }
  }
}

std::vector<Operand> read_inputs(const std::string& field, int64_t divisor) {
  std::vector<Operand> inputs;
  std::vector<int64_t> first;
  for (const std::string& text : split(field, ' ')) {
    const size_t open = text.find('[');
    const size_t close = text.find(']');
    std::vector<int64_t> shape = integers(text.substr(open + 1, close - open - 1));
    if (first.empty()) first = shape;
    // What is left over is there to be sliced off.
    if (shape.size() == first.size() && shape[0] / divisor == first[0] / divisor) {
      shape[0] = shape[0] / divisor + shape[0] % divisor;
    }
    apply_view(inputs.emplace_back(Operand::dense(dtype_named(text.substr(0, open)), shape)),
               text.substr(close + 1));
  }
  return inputs;
}

// Each is `name=dtype[shape]`, and then a view or the limit of its indices. The divisor shrinks the
// leading extents of those of the highest rank, and the indices into them.
std::vector<Operand> read_shaped_operands(const std::string& field, int64_t divisor) {
  const std::vector<std::string> texts = split(field, ' ');
  const auto shape_in = [](const std::string& text) {
    return integers(text.substr(text.find('[') + 1, text.find(']') - text.find('[') - 1));
  };
  size_t rank = 1;
  for (const std::string& text : texts) rank = std::max(rank, shape_in(text).size());

  std::vector<Operand> inputs;
  std::map<int64_t, int64_t> shrunk_extents;
  for (const std::string& text : texts) {
    std::vector<int64_t> shape = shape_in(text);
    if (shape.size() == rank) {
      int64_t& shrunk = shrunk_extents[shape[0]];
      shape[0] = shrunk = std::max<int64_t>(shape[0] / divisor, 1);
    }
    const size_t dtype = text.find('=') + 1;
    Operand& input = inputs.emplace_back(
        Operand::dense(dtype_named(text.substr(dtype, text.find('[') - dtype)), shape));
    input.name = text.substr(0, dtype - 1);
    const std::string rest = text.substr(text.find(']') + 1);
    if (rest.starts_with('<')) {
      input.index_limit = std::stoll(rest.substr(1));
      input.index_draw = rest.back();
    } else {
      apply_view(input, rest);
    }
  }
  for (Operand& input : inputs) {
    if (shrunk_extents.contains(input.index_limit))
      input.index_limit = shrunk_extents[input.index_limit];
  }
  return inputs;
}

// Each is `name=dtype`.
std::vector<Operand> read_operands(const std::string& field, const std::vector<int64_t>& shape) {
  std::vector<Operand> operands;
  for (const std::string& text : split(field, ' ')) {
    const std::vector<std::string> name_and_dtype = split(text, '=');
    operands.push_back(Operand::dense(dtype_named(name_and_dtype.at(1)), shape));
    operands.back().name = name_and_dtype[0];
  }
  return operands;
}

// The shapes of GPT-2's parameters. A divisor leaves that share of its 12 layers, and nothing else.
std::vector<std::vector<int64_t>> gpt2_parameters(int64_t divisor) {
  const std::vector<std::vector<int64_t>> layer = {{768},       {768},  {768, 2304}, {2304},
                                                   {768, 768},  {768},  {768},       {768},
                                                   {768, 3072}, {3072}, {3072, 768}, {768}};
  std::vector<std::vector<int64_t>> shapes;
  if (divisor == 1) shapes = {{50257, 768}, {1024, 768}};
  for (int64_t count = 0; count < 12 / divisor; ++count)
    shapes.insert(shapes.end(), layer.begin(), layer.end());
  if (divisor == 1) shapes.insert(shapes.end(), 2, {768});
  return shapes;
}

}  // namespace

void check(tadwise_status status, const tadwise_error& error) {
  if (status != TADWISE_OK) throw std::runtime_error(error.message);
}

int64_t product(const std::vector<int64_t>& extents) {
  int64_t count = 1;
  for (const int64_t extent : extents) count *= extent;
  return count;
}

std::string names_of(std::span<const Operand> operands) {
  std::string names;
  for (const Operand& operand : operands) names += operand.name + ",";
  return names;
}

tadwise_tensor host_scalar(const void* data, tadwise_dtype dtype) {
  return {const_cast<void*>(data), TADWISE_CPU, 0, 0, dtype, nullptr, nullptr, 0};
}

uint32_t scramble(int64_t index) {
  uint32_t bits = static_cast<uint32_t>(index) * 2654435761U;
  bits = (bits ^ bits >> 15) * 1540483477U;
  return bits ^ bits >> 13;
}

Operand Operand::dense(tadwise_dtype dtype, std::vector<int64_t> shape) {
  Operand operand{dtype, shape, shape, 0, 1, nullptr, "", 0, 0, -1};
  for (auto axis = std::ssize(shape) - 1; axis >= 0; operand.stored *= shape[axis--])
    operand.strides[axis] = operand.stored;
  return operand;
}

tadwise_tensor Operand::tensor(int32_t device_type) const {
  return {data,
          device_type,
          0,
          static_cast<int32_t>(shape.size()),
          dtype,
          shape.data(),
          strides.data(),
          static_cast<uint64_t>(offset * element_size())};
}

Case::Case(const std::string& row, int32_t device_type) : device_type(device_type) {
  const std::vector<std::string> fields = split(row, '\t');
  id = fields.at(0);
  operation = fields.at(1);
  const int64_t divisor = device_type == TADWISE_CPU ? std::stoll(fields.at(5)) : 1;
  constexpr std::string_view kSteps[] = {"apply", "each", "scatter", "segments", "top_k", "sample"};
  is_step_ = std::ranges::count(kSteps, operation) > 0;
  if (is_step_) {
    read_step(fields, divisor);
    return;
  }
  inputs = read_inputs(fields.at(2), divisor);
  for (const Operand& input : inputs) {
    if (input.shape.size() > shape.size())
      shape.insert(shape.begin(), input.shape.size() - shape.size(), 1);
    std::transform(input.shape.rbegin(), input.shape.rend(), shape.rbegin(), shape.rbegin(),
                   [](int64_t a, int64_t b) { return std::max(a, b); });
  }
  read_arguments(fields.at(3));
  const std::vector<int64_t> extents = output_shape();
  for (const std::string& name : split(fields.at(4), ' '))
    outputs.push_back(Operand::dense(dtype_named(name), extents));
  if (body.empty()) return;

  // The outputs are the last names assigned.
  const std::vector<std::string> statements = split(body, ';');
  std::string names;
  for (size_t at = statements.size() - outputs.size(); at < statements.size(); ++at) {
    names += statements[at].substr(0, statements[at].find('=')) + ",";
  }
  compile(std::string("a,b,c,d,", 2 * inputs.size()), names);
}

void Case::read_step(const std::vector<std::string>& fields, int64_t divisor) {
  axes = {operation == "scatter" || operation == "segments" ? 0 : -1};
  if (operation == "apply") return read_apply(fields, divisor);
  if (operation == "each") return read_list(fields, divisor);
  read_arguments(fields.at(3));
  if (operation == "scatter") {
    inputs = read_shaped_operands(fields.at(2) + ' ' + fields.at(4), divisor);
    outputs = {inputs.back()};
    inputs.pop_back();
    return;
  }
  inputs = read_shaped_operands(fields.at(2), divisor);
  std::vector<int64_t> extents = inputs.at(0).shape;
  if (operation == "segments") {
    segment_count = std::max<int64_t>(segment_count / divisor, 1);
    Operand& offsets = inputs.emplace_back(Operand::dense(TADWISE_I64, {segment_count + 1}));
    offsets.index_limit = std::exchange(extents.front(), segment_count);
    offsets.index_draw = '/';
  } else {
    extents.back() = operation == "top_k" ? top_k : 1;
  }
  outputs = read_operands(fields.at(4), extents);
}

void Case::read_apply(const std::vector<std::string>& fields, int64_t divisor) {
  inputs = read_shaped_operands(fields.at(2), divisor);
  body = fields.at(3);
  const std::vector<Operand> listed = read_operands(fields.at(4), {});
  compile(names_of(inputs), names_of(listed));

  bind();
  std::vector<tadwise_result> results(listed.size());
  tadwise_error error;
  check(tadwise_apply_results(expr_.get(), tensors_.data(), static_cast<int32_t>(inputs.size()),
                              axes.data(), 1, nullptr, 0, results.data(),
                              static_cast<int32_t>(results.size()), &error),
        error);
  for (const tadwise_result& result : results) {
    const Operand& output = listed[outputs.size()];
    outputs.push_back(Operand::dense(output.dtype, {result.shape, result.shape + result.ndim}));
    outputs.back().name = output.name;
  }
}

// An output that has the name of an input updates it in place.
void Case::read_list(const std::vector<std::string>& fields, int64_t divisor) {
  body = fields.at(3);
  compile(names_of(read_operands(fields.at(2), {})), names_of(read_operands(fields.at(4), {})));
  item_count = 0;
  for (const std::vector<int64_t>& extents : gpt2_parameters(divisor)) {
    ++item_count;
    const auto first_input = std::ssize(inputs);
    std::ranges::move(read_operands(fields.at(2), extents), std::back_inserter(inputs));
    for (Operand& output : read_operands(fields.at(4), extents)) {
      const auto same = std::ranges::find(inputs.begin() + first_input, inputs.end(), output.name,
                                          &Operand::name);
      if (same != inputs.end()) output.updated_input = static_cast<int>(same - inputs.begin());
      outputs.push_back(output);
    }
  }
}

void Case::compile(const std::string& input_names, const std::string& output_names) {
  tadwise_expr* expr = nullptr;
  tadwise_error error;
  check(
      tadwise_expr_compile(input_names.c_str(), output_names.c_str(), body.c_str(), &expr, &error),
      error);
  expr_.reset(expr, tadwise_expr_destroy);
}

void Case::read_arguments(const std::string& arguments) {
  static const std::map<std::string, tadwise_reduce_op> kOps = {
      {"sum", TADWISE_SUM},
      {"max", TADWISE_MAX},
      {"min", TADWISE_MIN},
      {"prod", TADWISE_PROD},
      {"amax", TADWISE_AMAX},
      {"mean", TADWISE_MEAN},
      {"variance", TADWISE_VARIANCE},
      {"argmax", TADWISE_ARGMAX},
      {"norm2", TADWISE_NORM2},
      {"logsumexp", TADWISE_LOGSUMEXP},
      {"set", static_cast<tadwise_reduce_op>(TADWISE_SET)}};
  const size_t assignment = arguments.find(" = ");
  const size_t body_start =
      assignment == std::string::npos ? arguments.size() : arguments.rfind(' ', assignment - 1) + 1;
  body = arguments.substr(body_start);
  for (const std::string& word : split(arguments.substr(0, body_start), ' ')) {
    const std::string value = word.substr(word.find('=') + 1);
    if (word.starts_with("ax")) {
      for (const int64_t axis : integers(value))
        axes.push_back(static_cast<int32_t>(axis < 0 ? axis + std::ssize(shape) : axis));
    } else if (word.starts_with("count")) {
      counts = value;
    } else if (word.starts_with("segments=")) {
      segment_count = std::stoll(value);
    } else if (word == "unique") {
      scatter_flags = TADWISE_SCATTER_UNIQUE;
    } else if (word.starts_with("k=")) {
      top_k = std::stoll(value);
    } else if (word.starts_with("p=")) {
      top_p = std::stof(value);
    } else {
      for (const std::string& name : split(word, ',')) ops.push_back(kOps.at(name));
    }
  }
}

std::vector<int64_t> Case::output_shape() {
  std::vector<int64_t> extents = shape;
  if (operation == "reduce") {
    for (const int32_t axis : axes) extents[axis] = 1;
  } else if (operation == "repeat") {
    const int64_t length = shape[axes[0]];
    const bool is_ragged = std::isdigit(counts[0]) == 0;
    extents[axes[0]] = is_ragged ? 0 : length * count_at(0);
    for (int64_t index = 0; is_ragged && index < length; ++index)
      extents[axes[0]] += count_at(index);
    if (is_ragged) inputs.push_back(Operand::dense(TADWISE_I64, {length}));
  }
  return extents;
}

int64_t Case::count_at(int64_t index) const {
  if (counts[0] == 'u') return scramble(index) >> 29;
  if (counts[0] != 's') return std::stoll(counts);
  return index != shape[axes[0]] / 2 ? 1 : device_type == TADWISE_CPU ? 1 << 22 : 1 << 26;
}

std::vector<Case> Case::read_all(const std::string& path, int32_t device_type) {
  std::ifstream file(path);
  std::vector<Case> cases;
  std::string row;
  if (!std::getline(file, row)) throw std::runtime_error("cannot read " + path);
  while (std::getline(file, row)) cases.emplace_back(row, device_type);
  return cases;
}

int64_t Case::bytes() const {
  int64_t total = 0;
  for (const auto* operands : {&inputs, &outputs}) {
    for (const Operand& operand : *operands)
      total += product(operand.shape) * operand.element_size();
  }
  return total;
}

void Case::bind() {
  for (Operand& output : outputs) {
    if (output.updated_input >= 0) output.data = inputs[output.updated_input].data;
  }
  tensors_.clear();
  for (const auto* operands : {&inputs, &outputs}) {
    for (const Operand& operand : *operands) tensors_.push_back(operand.tensor(device_type));
  }
}

tadwise_status Case::run_step(tadwise_stream* stream, tadwise_error* error) const {
  const int32_t input_count = static_cast<int32_t>(inputs.size()) / item_count;
  const int32_t output_count = static_cast<int32_t>(outputs.size()) / item_count;
  const tadwise_tensor* in = tensors_.data();
  const tadwise_tensor* out = in + inputs.size();
  const tadwise_tensor* second_out = output_count > 1 ? out + 1 : nullptr;
  if (operation == "apply") {
    return tadwise_apply(stream, expr_.get(), in, input_count, axes.data(), 1, out, output_count,
                         error);
  }
  if (operation == "each") {
    return tadwise_apply_each(stream, expr_.get(), in, input_count, axes.data(), 1, out,
                              output_count, item_count, error);
  }
  if (operation == "scatter")
    return tadwise_scatter(stream, nullptr, in, 1, in + 1, axes[0], ops.at(0), scatter_flags, out,
                           error);
  if (operation == "segments") {
    return tadwise_reduce_segments(stream, nullptr, in, 1, axes[0], in + 1, ops.data(), out,
                                   output_count, error);
  }
  if (operation == "top_k")
    return tadwise_top_k(stream, nullptr, in, 1, axes[0], 0, out, second_out, error);
  const tadwise_tensor scalars[] = {host_scalar(&top_k, TADWISE_I64),
                                    host_scalar(&top_p, TADWISE_F32),
                                    host_scalar(&seed, TADWISE_I64)};
  return tadwise_sample(stream, nullptr, in, 1, axes[0], &scalars[0], &scalars[1], nullptr,
                        &scalars[2], out, second_out, error);
}

void Case::run(tadwise_stream* stream) const {
  const auto input_count = static_cast<int32_t>(inputs.size());
  const auto output_count = static_cast<int32_t>(outputs.size());
  const auto axis_count = static_cast<int32_t>(axes.size());
  const tadwise_tensor* in = tensors_.data();
  const tadwise_tensor* second = input_count > 1 ? in + 1 : nullptr;
  const tadwise_tensor* out = in + input_count;
  tadwise_error error;
  const auto call = [&] {
    if (is_step_) return run_step(stream, &error);
    if (operation == "element")
      return tadwise_element_apply(stream, expr_.get(), in, input_count, out, output_count, &error);
    if (operation == "repeat") return tadwise_repeat_tads(stream, in, axes[0], second, out, &error);
    if (operation == "softmax_grad")
      return tadwise_softmax_grad(stream, in, second, axes[0], 0, out, &error);
    if (operation == "softmax") {
      return expr_ ? tadwise_softmax_expr(stream, expr_.get(), in, input_count, axes[0], 0, out,
                                          nullptr, &error)
                   : tadwise_softmax_bias(stream, in, second, axes[0], 0, out, &error);
    }
    if (!expr_ && ops[0] <= TADWISE_AMIN)
      return tadwise_reduce_same(stream, ops[0], in, axes.data(), axis_count, out, &error);
    return tadwise_reduce_expr(stream, expr_.get(), in, input_count, axes.data(), axis_count,
                               ops.data(), out, output_count, &error);
  };
  check(call(), error);
}

}  // namespace bench
