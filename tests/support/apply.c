#include "support/apply.h"

#include "support/reference.h"

Call* new_call(const char* body) {
  Call* call = allocated(1, sizeof *call);
  call->body = body;
  call->axes[0] = -1;
  call->axis_count = 1;
  return call;
}

Array* add_operand(Operands* operands, const char* name, Array* array) {
  strcat(strcat(operands->names, name), ",");
  return operands->arrays[operands->count++] = array;
}

const tadwise_tensor* tensors_of(Operands* operands) {
  for (int at = 0; at < operands->count; ++at) operands->tensors[at] = tensor(operands->arrays[at]);
  return operands->tensors;
}

tadwise_expr* expr_of(const Call* call) {
  return compile(call->in.names, call->out.names, call->body);
}

/* One entry of a list of operands. */
typedef struct Entry {
  char name[16];
  char dtype[16];
  Shape shape;
  int arrangement;
  int64_t limit;
} Entry;

static int64_t read_extent(const char** text, Sizes sizes) {
  if (**text == 'N' || **text == 'D') return *(*text)++ == 'N' ? sizes.rows : sizes.length;
  return strtoll(*text, (char**)text, 10);
}

static bool read_entry(const char** text, Sizes sizes, Entry* entry) {
  int length = 0;
  *entry = (Entry){.arrangement = ON_HOST};
  if (sscanf(*text, " %15[^=]=%15[^[ ]%n", entry->name, entry->dtype, &length) != 2) return false;
  *text += length;
  if (**text != '[') return true;
  entry->arrangement =
      sizes.arrangement == EACH_AT_RANDOM ? random_arrangement() : sizes.arrangement;
  while (**text != ']' && *++*text != ']')
    entry->shape.extent[entry->shape.rank++] = read_extent(text, sizes);
  if (*++*text == '<') {
    ++*text;
    entry->limit = read_extent(text, sizes);
  }
  return true;
}

static tadwise_dtype dtype_of(const Entry* entry, Sizes sizes) {
  if (strcmp(entry->dtype, "T") == 0) return sizes.dtype;
  for (int at = 0; at < COUNT_OF(kDTypes); ++at) {
    if (strcmp(entry->dtype, name_of(kDTypes[at])) == 0) return kDTypes[at];
  }
  fail_with("unknown dtype %s", entry->dtype);
}

/* The position of the output that is this input in place, or -1. */
static int output_in_place_of(const Entry* input, const char* outputs, Sizes sizes) {
  Entry entry;
  for (int at = 0; read_entry(&outputs, sizes, &entry); ++at) {
    if (strcmp(entry.dtype, input->name) == 0) return at;
  }
  return -1;
}

Call* sized_call(Sizes sizes, const char* inputs, const char* body, const char* outputs) {
  Call* call = new_call(body);
  Entry entry;
  while (read_entry(&inputs, sizes, &entry)) {
    const int in_place = output_in_place_of(&entry, outputs, sizes);
    Array* x =
        (in_place < 0 ? input : output)(dtype_of(&entry, sizes), entry.shape, entry.arrangement);
    if (in_place >= 0) call->out.arrays[in_place] = x;
    if (entry.limit > 0) {
      randomized(x, 0, (double)entry.limit);
    } else if (x->dtype == TADWISE_BOOL) {
      scrambled(x);
    } else {
      randomized(x, -2, 2);
    }
    add_operand(&call->in, entry.name, x);
  }
  while (read_entry(&outputs, sizes, &entry)) {
    Array* in_place = call->out.arrays[call->out.count];
    add_operand(&call->out, entry.name,
                in_place != NULL ? in_place
                                 : output(dtype_of(&entry, sizes), entry.shape, entry.arrangement));
  }
  return call;
}

Call* call_of(const char* inputs, const char* body, const char* outputs) {
  return sized_call((Sizes){0}, inputs, body, outputs);
}

static void describe_call(const Call* call) {
  char* text = NULL;
  size_t length = 0;
  FILE* file = open_memstream(&text, &length);
  fprintf(file, "%.900s; along", call->body);
  for (int at = 0; at < call->axis_count; ++at) fprintf(file, " %d", call->axes[at]);
  for (const Operands* operands = &call->in; operands <= &call->out; ++operands) {
    fprintf(file, "; %s", operands->names);
    for (int at = 0; at < operands->count; ++at)
      fprintf(file, " %s", text_of(operands->arrays[at]));
  }
  fclose(file);
  describe("%s", text);
  free(text);
}

tadwise_status run_apply(Call* call) {
  describe_call(call);
  return tadwise_apply(stream, expr_of(call), tensors_of(&call->in), call->in.count, call->axes,
                       call->axis_count, tensors_of(&call->out), call->out.count, &error);
}

Call* applied(Call* call) {
  OK(run_apply(call));
  for (int at = 0; at < call->out.count; ++at) fetch(call->out.arrays[at]);
  return call;
}

/* The reference takes about a microsecond for an element. */
enum { kSampled = 16384, kCheckedAtEachEnd = 2048 };

static int64_t next_checked(int64_t index, int64_t count) {
  const int64_t last_part = count - kCheckedAtEachEnd;
  if (index < kCheckedAtEachEnd || index >= last_part) return index + 1;
  const int64_t next = index + (count / kSampled | 1);
  return next < last_part ? next : last_part;
}

static Number read_input(void* inputs, int number, int64_t index) {
  return ((Number**)inputs)[number][index];
}

static void release_formula(void* formula) { formula_destroy(formula); }

static void work_out_outputs(Call* call) {
  describe_call(call);
  Number* inputs[kMostOperands];
  for (int at = 0; at < call->in.count; ++at) inputs[at] = sum_of(call->in.arrays[at], NULL);
  Formula* formula = formula_create(
      &(FormulaCall){call->in.names, call->out.names, call->body, tensors_of(&call->in),
                     call->in.count, call->axes, call->axis_count, tensors_of(&call->out),
                     call->out.count, read_input, inputs},
      &error);
  if (formula == NULL) fail_with("%s", error.message);
  release_later(release_formula, formula);
  for (int at = 0; at < call->out.count; ++at) {
    const int64_t count = call->out.arrays[at]->count;
    Interval* wanted = call->wanted[at] =
        (Interval*)new_numbers(2 * (count < 3 * kSampled ? count : 3 * kSampled));
    for (int64_t index = 0; index < count; index = next_checked(index, count))
      *wanted++ = formula_output(formula, at, index);
  }
}

bool is_bounded(Call* call) {
  if (call->wanted[0] == NULL) work_out_outputs(call);
  for (int at = 0; at < call->out.count; ++at) {
    const int64_t count = call->out.arrays[at]->count;
    const Interval* wanted = call->wanted[at];
    int64_t surplus = 0;
    for (int64_t index = 0; index < count; index = next_checked(index, count))
      surplus += is_anything(*wanted++) ? -1 : 1;
    if (surplus < 0) return false;
  }
  return true;
}

Call* predicted(Call* call) {
  if (!is_bounded(call)) fail_with("the reference cannot bound the results");
  return call;
}

void expect_formula(Call* call) {
  OK(run_apply(predicted(call)));
  expect_prediction(call);
}

void expect_prediction(Call* call) {
  describe_call(call);
  for (int at = 0; at < call->out.count; ++at) {
    const Array* out = fetch(call->out.arrays[at]);
    const Interval* wanted = call->wanted[at];
    for (int64_t index = 0; index < out->count; index = next_checked(index, out->count), ++wanted) {
      if (contains(*wanted, get(out, index))) continue;
      fail_with("element %lld of output %d is %.17Lg, not from %.17Lg to %.17Lg", (long long)index,
                at, get(out, index), wanted->low, wanted->high);
    }
  }
}
