/* One call of each operation, large enough to be shared between threads and to need scratch memory,
 * for the tests that care when and where calls are made. */
#pragma once

#include "support/reference.h"

/* The calls before kWorkloadStagesCall take no memory once they are warm, if they are small. */
enum { kWorkloadStagesCall = 10, kWorkloadCalls = 16 };

/* The texts of `expr` and `stages`, whose one input is x. */
extern const char kWorkloadMap[];
extern const char kWorkloadStages[];

typedef struct Workload {
  const tadwise_expr* expr;
  const tadwise_expr* stages;
  Array* x;
  Array* counts;
  Array* offsets;
  Array* out[kWorkloadCalls];
  tadwise_tensor tensors[3 + kWorkloadCalls]; /* x, the counts, the outputs and the offsets */
} Workload;

Workload* new_workload(int64_t length);
/* Another set of outputs for the same inputs. */
Workload* twin_of(const Workload* workload);

/* These assert nothing, so any thread or child may call them. */
tadwise_status run_call(const Workload* workload, int number, tadwise_stream* on,
                        tadwise_error* failure);
bool run_all(const Workload* workload, tadwise_stream* on);
/* Of outputs that are on the host, or fetched. */
bool have_same_bits(const Workload* a, const Workload* b);

void expect_workload(const Workload* workload);
