// The planners, and the real NVRTC on what they choose. Neither needs a GPU.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "cuda/runtime/compiler.h"
#include "cuda/runtime/nvrtc_search.h"
#include "recorder.h"
// clang-format off
#include "support/cmocka_cpp.h"
// clang-format on

namespace {

using namespace tadwise;
using namespace tadwise::cuda;

constexpr size_t kFamilies = 14;

std::vector<bench::Case> benchmarks() {
  std::vector<bench::Case> all = bench::Case::read_all(ROOT "/bench/cases.tsv", TADWISE_CUDA);
  std::ranges::move(bench::Case::read_all(ROOT "/bench/steps.tsv", TADWISE_CUDA),
                    std::back_inserter(all));
  return all;
}

bench::Case make_case(const std::string& operation, const std::string& inputs,
                      const std::string& arguments, const std::string& outputs) {
  return {concat(operation, ' ', inputs, '\t', operation, '\t', inputs, '\t', arguments, '\t',
                 outputs, "\t1"),
          TADWISE_CUDA};
}

void plan_benchmarks(Recorder& recorder) {
  for (const bench::Case& workload : benchmarks()) recorder.plan(workload);
}

// Fails if any kernel uses local memory. The compiler does not count an array that is indexed at
// run time as a spill, so this checks the size of the stack frame as well.
void expect_no_spills(const Recorder& recorder) {
  const Compiler compiler(NEWEST_CUDA);
  int spilling = 0;
  for (const auto& [key, source] : recorder.sources) {
    std::string report;
    compiler.compile(source, {90, false}, &report);
    const bool spills =
        report.find(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads") ==
        std::string::npos;
    std::printf("%s, %d registers%s\n", source.substr(3, source.find('\n') - 3).c_str(),
                std::atoi(report.c_str() + report.find("Used ") + 5), spills ? ": SPILLS" : "");
    spilling += spills ? 1 : 0;
  }
  assert_int_equal(spilling, 0);
}

TEST(benchmarked_kernels_compile_and_do_not_spill) {
  Recorder recorder(kHopper);
  plan_benchmarks(recorder);
  assert_int_equal(recorder.families.size(), kFamilies);
  expect_no_spills(recorder);
}

// Only a softmax that is read twice takes scratch memory.
TEST(tall_columns_are_read_once_and_do_not_spill) {
  Recorder recorder(kHopper);
  for (const std::string dtype : {"f32", "bf16"}) {
    for (int64_t height = 6200; height < 37000; height += 701) {
      recorder.plan(make_case("softmax", concat(dtype, '[', height, ",4096]"), "axis=0", dtype));
      assert_int_equal(recorder.scratch_bytes, 0);
    }
  }
  expect_no_spills(recorder);
}

TEST(a_log_softmax_to_a_wider_dtype_does_not_spill) {
  Recorder recorder(kHopper);
  for (const int width : {128, 14336, 50257})
    recorder.plan(
        make_case("apply", concat("x=bf16[4096,", width, ']'), "y = log_softmax(x)", "y=f32"));
  expect_no_spills(recorder);
}

TEST(odd_rows_with_several_inputs_do_not_spill) {
  Recorder recorder(kHopper);
  for (const int width : {65, 1025, 50257, 98317}) {
    const std::string matrix = concat("f32[1000,", width, ']');
    recorder.plan(
        make_case("apply", concat("z=", matrix, " y=i64[1000,1]<", width),
                  "l = logsumexp(z); loss = l - gather(z, y); dz = exp(z - l) - (index(1) == y)",
                  "loss=f32 dz=f32"));
    recorder.plan(make_case(
        "apply", concat("x=", matrix, " dy=", matrix, " w=f32[", width, "] rs=f32[1000,1]"),
        "n = x * rs; g = dy * w; dx = rs * (g - n * mean(g * n))", "dx=f32"));
  }
  expect_no_spills(recorder);
}

void plan_one_of_each_family(Recorder& recorder) {
  for (const bench::Case& workload : benchmarks()) {
    const std::string_view id = workload.id;
    if (id.ends_with("_10") || id.ends_with("50257") || id.ends_with("columns") ||
        id.ends_with("add") || id.ends_with("rows_3") || id.ends_with("ragged_rows") ||
        id.ends_with("to_fp8") || id.ends_with("rms_backward") || id.ends_with("flat") ||
        id.ends_with("dropout") || id.ends_with("norm_rope") || id.ends_with("skewed") ||
        id.ends_with("cache_write") || id.ends_with("group_sum") || id.ends_with("mean_pool") ||
        id.ends_with("of_64") || id.ends_with("nucleus_64") || id.ends_with("adamw_gpt2")) {
      recorder.plan(workload);
    }
  }
  assert_int_equal(recorder.families.size(), kFamilies);
}

// The two inputs broadcast along alternate axes, so that none of the 30 merge. There are 16
// outputs.
bench::Case case_with_large_parameters() {
  std::string odd = "2,1";
  std::string even = "1,2";
  std::string body = "y0 = a + b";
  std::string outputs = "f64";
  for (int more = 1; more < 16; ++more) {
    odd += more < 15 ? ",2,1" : "";
    even += more < 15 ? ",1,2" : "";
    body += concat("; y", more, " = y0");
    outputs += " f64";
  }
  return make_case("element", concat("f64[", odd, "] f64[", even, ']'), body, outputs);
}

TEST(the_fallbacks_compile_for_sm_75) {
  Recorder recorder(kTuring);
  plan_one_of_each_family(recorder);
  const Compiler compiler(NEWEST_CUDA);
  for (const auto& [key, source] : recorder.sources)
    assert_true(compiler.compile(source, {75, false}).starts_with("\177ELF"));
}

// Every family, every reducer, fp8, and parameters past 4 KiB; as machine code and as PTX.
TEST(every_kind_of_kernel_compiles) {
  const Compiler compiler(NEWEST_CUDA);
  constexpr DeviceProperties kAda{89, 128, 1536, 99 << 10, 1, INT32_MAX};
  for (const DeviceProperties& device : {kHopper, kAda}) {
    Recorder recorder(device);
    plan_one_of_each_family(recorder);
    for (const std::string dtype : {"f32", "f64"}) {
      const std::string outputs = concat(dtype, ' ', dtype, ' ', dtype, ' ', dtype, " i64");
      recorder.plan(make_case("reduce", dtype + "[9,900000]",
                              "mean,norm2,variance,logsumexp,argmax axes=1", outputs));
    }
    recorder.plan(make_case("softmax", "bf16[27011,4096]", "axis=0", "bf16"));
    recorder.plan(make_case("softmax_grad", "bf16[99,4096] bf16[99,4096]", "axis=-1", "bf16"));
    recorder.plan(make_case("element", "f8_e4m3fn[4096]", "y = a", "f32"));
    recorder.plan(case_with_large_parameters());
    assert_true(recorder.most_parameter_bytes > 4096);
    for (const auto& [key, source] : recorder.sources)
      assert_false(compiler.compile(source, {device.arch, device.arch == 89}).empty());
  }
}

TEST(a_thousand_row_lengths_need_few_kernels) {
  for (const std::string dtype : {"f32", "bf16"}) {
    for (const bool consecutive : {true, false}) {
      Recorder softmax(kHopper);
      Recorder sum(kHopper);
      for (int64_t step = 1; step <= 1000; ++step) {
        const int64_t length = consecutive ? step : step + step * step * step / 3800;
        const std::string x = concat(dtype, "[4096,", length, ']');
        softmax.plan(
            make_case("softmax", concat(x, ' ', dtype, '[', length, ']'), "axis=-1", dtype));
        sum.plan(make_case("reduce", x, "sum axes=1", dtype));
      }
      std::printf("%s: %zu softmax kernels, %zu sum kernels\n", dtype.c_str(),
                  softmax.sources.size(), sum.sources.size());
      assert_in_range(std::max(softmax.sources.size(), sum.sources.size()), 1, 64);
    }
  }
}

TEST(a_huge_softmax_is_cut_into_slices_with_narrow_offsets) {
  Recorder recorder(kHopper);
  recorder.plan(make_case("softmax", "bf16[100003,50257] bf16[50257]", "axis=-1", "bf16"));
  assert_false(recorder.sources.empty());
  for (const auto& [key, source] : recorder.sources)
    assert_true(source.find("/*wide_index=*/false") != std::string::npos);
}

// The recorder refuses more than that.
TEST(scratch_stays_small_on_any_shape) {
  for (const DeviceProperties& device : {kHopper, kTuring}) {
    Recorder recorder(device);
    for (int64_t length = 1; length < int64_t{1} << 33; length = length * 3 + length % 2) {
      for (int64_t inner = 1; inner * length < int64_t{1} << 34; inner = inner * 5 + inner % 3) {
        for (const int64_t outer : {1, 37}) {
          const std::string x = concat("bf16[", outer, ',', length, ',', inner, ']');
          recorder.plan(make_case("softmax", x, "axis=1", "bf16"));
          recorder.plan(make_case("reduce", x, "mean,variance axes=1", "f32 f32"));
          recorder.plan(make_case("apply", "x=" + x, "y = cumsum(x, axis=1)", "y=bf16"));
        }
      }
    }
  }
}

// The recorder refuses too much scratch memory, too.
TEST(norms_of_any_width_are_one_pass) {
  Recorder recorder(kHopper);
  for (int64_t width = 3; width <= 131072; width += 1 + width / 7) {
    for (const int64_t rows : {int64_t{3}, 1000 + (int64_t{1} << 30) / width}) {
      const std::string x = concat("bf16[", rows, ',', width, ']');
      const std::string inputs = concat("x=", x, " w=bf16[", width, ']');
      recorder.plan(make_case("apply", inputs, "y = (x - mean(x)) * rsqrt(var(x)) * w", "y=bf16"));
      assert_int_equal(recorder.launches.size(), 1);
      if (width > 16384) continue;
      recorder.plan(make_case(
          "apply", concat(inputs, " dy=", x),
          "g = dy * w; dx = g - x * mean(g * x); dw = sum(dy * x, axis=0); db = sum(dy, axis=0)",
          "dx=bf16 dw=f32 db=f32"));
      assert_string_equal(recorder.launches[0].kernel_name.c_str(), "tadwise_rows");
      assert_true(recorder.launches[0].source.find("/*sums=*/2,") != std::string::npos);
    }
  }
}

TEST(only_a_small_costly_expression_has_a_thread_for_each_element) {
  Recorder recorder(kHopper);
  const auto threads_for = [&](const char* text, int length) {
    recorder.plan(make_case("apply", concat("x=bf16[", length, ']'), text, "y=bf16"));
    return recorder.launches[0].shape.blocks * recorder.launches[0].shape.threads;
  };
  assert_int_equal(threads_for("y = sin(x)", 4096), 4096);
  assert_int_equal(threads_for("y = x + 1", 4096), 4096 / 8);
  assert_int_equal(threads_for("y = sin(x)", 1 << 20), (1 << 20) / 8);
}

// The recorder refuses a launch with too many threads or too much shared memory.
TEST(tiles_fit_a_block_on_any_shape) {
  Recorder recorder(kHopper);
  for (const std::string dtype : {"u8", "bf16", "f32", "f64"}) {
    for (int64_t rows = 5; rows < 300000;
         rows = std::min<int64_t>(rows + 1 + rows / 3, std::bit_ceil<uint64_t>(rows + 1))) {
      for (int64_t columns = 2; columns < 300000; columns += 1 + columns / 2) {
        const std::string x = concat(dtype, '[', rows, ',', columns, "].T");
        recorder.plan(make_case("element", x, "y = a", dtype));
        recorder.plan(make_case("reduce", x, "mean,variance axes=1", "f32 f32"));
        if (dtype != "u8") recorder.plan(make_case("softmax", x, "axis=1", "f32"));
        recorder.plan(make_case("element", concat(x, ' ', x, ' ', x), "y = a + b + c", dtype));
      }
    }
  }
  assert_true(recorder.families.contains("tadwise_tiled_map"));
}

}  // namespace

// With --oldest-nvrtc, it only compiles, with the NVRTC in the folder that TADWISE_NVRTC names.
int main(int argc, char** /*argv*/) {
  if (argc > 1) {
    const char* folder = std::getenv("TADWISE_NVRTC");
    if (folder == nullptr || !std::filesystem::exists(folder)) return 77;
    if (open_nvrtc(NEWEST_CUDA).version != kOldestCompleteNvrtc) return 1;
    const CMUnitTest tests[] = {cmocka_unit_test(the_fallbacks_compile_for_sm_75),
                                cmocka_unit_test(every_kind_of_kernel_compiles)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
  }
  const CMUnitTest tests[] = {
      cmocka_unit_test(benchmarked_kernels_compile_and_do_not_spill),
      cmocka_unit_test(tall_columns_are_read_once_and_do_not_spill),
      cmocka_unit_test(a_log_softmax_to_a_wider_dtype_does_not_spill),
      cmocka_unit_test(odd_rows_with_several_inputs_do_not_spill),
      cmocka_unit_test(the_fallbacks_compile_for_sm_75),
      cmocka_unit_test(every_kind_of_kernel_compiles),
      cmocka_unit_test(a_thousand_row_lengths_need_few_kernels),
      cmocka_unit_test(a_huge_softmax_is_cut_into_slices_with_narrow_offsets),
      cmocka_unit_test(norms_of_any_width_are_one_pass),
      cmocka_unit_test(only_a_small_costly_expression_has_a_thread_for_each_element),
      cmocka_unit_test(tiles_fit_a_block_on_any_shape),
      cmocka_unit_test(scratch_stays_small_on_any_shape)};
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
