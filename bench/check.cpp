// An input's element is a function of its place, so the reference needs no copy of the data.
#include "check.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <stdexcept>

#include "step_inputs.h"
#include "steps.h"

namespace bench {
namespace {

using Place = std::vector<int64_t>;
using Values = std::vector<double>;

// An element is low + step * (its noise's top `bits` bits), which its dtype holds exactly.
struct Noise {
  int bits;
  double low;
  double step;

  Noise(const Case& workload, const Operand& input)
      : bits(input.element_size() < 4 ? 7 : 20), low(0x1p-6), step(std::ldexp(2, -bits)) {
    if (input.dtype == TADWISE_I64) bits = 3;
    if ((input.dtype & 0xFF) < 2) low = 0, step = 1;
    if (workload.id.find("prod") != std::string::npos)
      low = 1 - 0x1p-10, step = std::ldexp(1, -9 - bits);
  }
};

int64_t seed_of(size_t input) { return input == 0 ? 0 : static_cast<int64_t>(input) << 27; }

Place place_of(int64_t index, const Place& shape) {
  Place place(shape.size());
  for (auto axis = std::ssize(shape) - 1; axis >= 0; index /= shape[axis--])
    place[axis] = index % shape[axis];
  return place;
}

// The results of each expression in cases.tsv, from its inputs x at a place.
void apply(const std::string& name, double* x, const Place& place) {
  const double t = x[0] + x[1];
  if (name == "bias_gelu") {
    x[0] = 0.5 * t * (1 + std::tanh(0.7978845608 * (t + 0.044715 * t * t * t)));
  } else if (name == "swiglu") {
    x[0] *= x[1] / (1 + std::exp(-x[0]));
  } else if (name == "adam") {
    const double weight = x[0];
    x[0] = 0.9 * x[1] + 0.1 * x[3];
    x[1] = 0.999 * x[2] + 0.001 * x[3] * x[3];
    x[2] = weight - 0.001 * x[0] / (std::sqrt(x[1]) + 1e-8);
  } else if (name == "outer" || name == "dot" || name == "channel_affine") {
    x[0] = x[0] * x[1] + x[2];
  } else if (name == "image_normalize" || name == "points_3") {
    x[0] = (x[0] - x[1]) / (name == "points_3" ? 1 : x[2]);
  } else if (name == "causal_capped") {
    x[0] = place[3] <= place[2] ? 30 * std::tanh(x[0] / 8) : -HUGE_VAL;
  } else {
    x[0] = t;
  }
}

class Reference {
 public:
  explicit Reference(const Case& workload)
      : case_(workload), name_(workload.id.substr(workload.id.find('/') + 1)) {
    for (const Operand& input : workload.inputs) noises_.emplace_back(workload, input);
  }

  Values at(const Place& place) {
    if (case_.operation == "reduce") return reduced(place);
    if (case_.operation == "repeat") return {input(0, source_of(place))};
    double x[4];
    evaluate(place, x);
    if (case_.operation == "element") return {x, x + case_.outputs.size()};
    const bool is_gradient = case_.operation == "softmax_grad";
    double sum = 0;
    for_row(place, [&](const Place& other) {
      double logit[4];
      evaluate(other, logit);
      sum += is_gradient ? input(0, other) * input(1, other) : std::exp(logit[0]);
    });
    return {is_gradient ? input(0, place) * (input(1, place) - sum) : std::exp(x[0]) / sum};
  }

 private:
  [[nodiscard]] double input(size_t number, const Place& place) const {
    const Operand& operand = case_.inputs[number];
    int64_t index = operand.offset + seed_of(number);
    for (size_t axis = 0, skipped = place.size() - operand.shape.size();
         axis < operand.shape.size(); ++axis) {
      if (operand.shape[axis] > 1) index += place[skipped + axis] * operand.strides[axis];
    }
    return noises_[number].low +
           noises_[number].step * (scramble(index) >> (32 - noises_[number].bits));
  }

  void evaluate(const Place& place, double* x) const {
    for (size_t number = 0; number < 4; ++number)
      x[number] = number < case_.inputs.size() ? input(number, place) : 0;
    if (!case_.body.empty()) return apply(name_, x, place);
    x[0] += x[1];
  }

  template <class Visit>
  void for_row(Place place, const Visit& visit, size_t level = 0) const {
    const int32_t axis = case_.axes[level];
    for (place[axis] = 0; place[axis] < case_.shape[axis]; ++place[axis]) {
      level + 1 == case_.axes.size() ? visit(place) : for_row(place, visit, level + 1);
    }
  }

  [[nodiscard]] Place source_of(Place place) const {
    int64_t& position = place[case_.axes[0]];
    int64_t source = 0;
    for (int64_t left = position; (left -= case_.count_at(source)) >= 0;) ++source;
    position = source;
    return place;
  }

  [[nodiscard]] Values reduced(const Place& place) const {
    double count = 0, sum = 0, squares = 0, product = 1, lowest = HUGE_VAL, highest = -1,
           winner = 0, exponentials = 0;
    const bool multiplies = case_.ops[0] == TADWISE_PROD;
    const bool exponentiates = std::ranges::count(case_.ops, TADWISE_LOGSUMEXP) > 0;
    for_row(place, [&](const Place& other) {
      double x[4];
      evaluate(other, x);
      if (x[0] > highest) highest = x[0], winner = count;
      if (multiplies) product *= x[0];
      lowest = std::min(lowest, x[0]);
      sum += x[0];
      squares += x[0] * x[0];
      if (exponentiates) exponentials += std::exp(x[0]);
      ++count;
    });
    const std::map<tadwise_reduce_op, double> by_op = {
        {TADWISE_SUM, sum},
        {TADWISE_MAX, highest},
        {TADWISE_AMAX, highest},
        {TADWISE_MIN, lowest},
        {TADWISE_PROD, product},
        {TADWISE_ARGMAX, winner},
        {TADWISE_MEAN, sum / count},
        {TADWISE_VARIANCE, (squares - sum * sum / count) / count},
        {TADWISE_NORM2, std::sqrt(squares)},
        {TADWISE_LOGSUMEXP, std::log(exponentials)}};
    Values results;
    for (const tadwise_reduce_op op : case_.ops) results.push_back(by_op.at(op));
    return results;
  }

  const Case& case_;
  std::string name_;
  std::vector<Noise> noises_;
};

double tolerance_of(tadwise_dtype dtype, double wanted) {
  if ((dtype & 0xFF) < 2) return 0;
  const double relative = dtype == TADWISE_F8_E4M3FN  ? 0x1p-4
                          : (dtype >> 8 & 0xFF) == 16 ? 0x1p-7
                                                      : 2e-5;
  return relative * std::abs(wanted) + (dtype == TADWISE_F16 ? 1e-7 : 1e-10);
}

}  // namespace

void fill_inputs(const Case& workload, tadwise_stream* stream) {
  if (workload.is_step()) return fill_step_inputs(workload, stream);
  tadwise_error error;
  tadwise_expr* expr = nullptr;
  const std::string body =
      std::string("i = index(0) + seed; ") + kScrambleBody + "; low + step * f32(h >> shift)";
  check(tadwise_expr_compile("seed, shift, low, step", nullptr, body.c_str(), &expr, &error),
        error);
  const std::unique_ptr<tadwise_expr, void (*)(tadwise_expr*)> owner(expr, tadwise_expr_destroy);
  for (size_t number = 0; number < workload.inputs.size(); ++number) {
    const Operand& input = workload.inputs[number];
    Noise noise(workload, input);
    const bool is_counts = input.dtype == TADWISE_I64;
    int64_t integers[] = {is_counts ? 0 : seed_of(number), 32 - noise.bits};
    if (workload.counts == "skewed" && is_counts) noise.low = 1, noise.step = 0;
    const tadwise_tensor scalars[] = {
        host_scalar(&integers[0], TADWISE_I64), host_scalar(&integers[1], TADWISE_I64),
        host_scalar(&noise.low, TADWISE_F64), host_scalar(&noise.step, TADWISE_F64)};
    tadwise_tensor whole{input.data,  workload.device_type, 0,       1,
                         input.dtype, &input.stored,        nullptr, 0};
    check(tadwise_element_apply(stream, expr, scalars, 4, &whole, 1, &error), error);
    if (!is_counts) continue;
    integers[0] = workload.count_at(input.stored / 2);
    whole.ndim = 0;
    whole.byte_offset = input.stored / 2 * 8;
    check(tadwise_copy(stream, &scalars[0], &whole, &error), error);
  }
}

double element_of(const Case& workload, const Operand& output, int64_t index,
                  tadwise_stream* stream) {
  tadwise_tensor element = output.tensor(workload.device_type);
  element.ndim = 0;
  element.byte_offset = index * output.element_size();
  double value = 0;
  const tadwise_tensor on_host = host_scalar(&value, TADWISE_F64);
  tadwise_error error;
  check(tadwise_copy(stream, &element, &on_host, &error), error);
  return value;
}

std::vector<int64_t> sample_of(int64_t count) {
  const int64_t samples = std::min<int64_t>(count, 12);
  std::vector<int64_t> indices;
  for (int64_t sample = 1; sample < samples; ++sample)
    indices.push_back((sample - 1) * (count / samples) + scramble(sample) % (count / samples));
  indices.push_back(count - 1);
  return indices;
}

void check_results(const Case& workload, tadwise_stream* stream) {
  workload.run(stream);
  if (workload.is_step()) return check_step_outputs(workload, stream);
  Reference reference(workload);
  for (const int64_t index : sample_of(workload.outputs[0].stored)) {
    const Values wanted = reference.at(place_of(index, workload.outputs[0].shape));
    for (size_t number = 0; number < wanted.size(); ++number) {
      const Operand& output = workload.outputs[number];
      const double got = element_of(workload, output, index, stream);
      if (std::abs(got - wanted[number]) <= tolerance_of(output.dtype, wanted[number])) continue;
      throw std::runtime_error("element " + std::to_string(index) + " is " + std::to_string(got) +
                               ", not " + std::to_string(wanted[number]));
    }
  }
}

}  // namespace bench
