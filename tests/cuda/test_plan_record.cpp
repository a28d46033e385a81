// Compares how every benchmark case is planned for an H100 with the record in plans.tsv: each
// launch's kernel, shape and configuration, the scratch memory, and the registers and spills that
// NVRTC reports. So a change to a planner or a kernel shows in review, and needs no GPU to be
// noticed.
//
// `test_plan_record --write` rewrites the record.
#include <cstdio>
#include <fstream>
#include <regex>

#include "cuda/runtime/compiler.h"
#include "cuda/runtime/nvrtc_search.h"
#include "recorder.h"
// clang-format off
#include "support/cmocka_cpp.h"
// clang-format on

namespace {

using namespace tadwise;
using namespace tadwise::cuda;

using Lines = std::vector<std::string>;

// Registers depend on the compiler, so the record names the version that it was made with.
std::string compiler_line() { return concat("# NVRTC ", open_nvrtc(NEWEST_CUDA).version); }

std::string registers_and_spills(const std::string& source) {
  static const Compiler compiler(NEWEST_CUDA);
  std::string report;
  compiler.compile(source, {90, false}, &report);
  const auto number = [&](const char* pattern) {
    std::smatch match;
    assert_true(std::regex_search(report, match, std::regex(pattern)));
    return match.str(1);
  };
  return concat(number("Used (\\d+) registers"), '\t', number("(\\d+) bytes spill stores"));
}

// The definitions of kLoader and kConfig in a kernel's source, without the C++ around their fields.
std::string configuration_of(const std::string& source) {
  static const std::regex kDefinitions(R"(kLoader(.*);\n.* kConfig(.*);)");
  static const std::regex kSyntax(R"(/\*|\*/|\w+::|,)");
  std::smatch match;
  assert_true(std::regex_search(source, match, kDefinitions));
  return std::regex_replace(match.str(2) + ' ' + match.str(1), kSyntax, "");
}

Lines make_record() {
  Lines lines{compiler_line(),
              "case\tkernel\tblocks\tthreads\tcluster\tshared_bytes\tscratch_bytes\tconfiguration\t"
              "registers\tspill_bytes"};
  Recorder recorder(kHopper);
  std::map<std::string, std::string> usage_by_source;
  for (const char* file : {"/bench/cases.tsv", "/bench/awkward.tsv", "/bench/steps.tsv"}) {
    for (const bench::Case& workload : bench::Case::read_all(concat(ROOT, file), TADWISE_CUDA)) {
      recorder.plan(workload);
      for (const auto& [name, source, shape] : recorder.launches) {
        std::string& usage = usage_by_source[source];
        if (usage.empty()) usage = registers_and_spills(source);
        lines.push_back(concat(workload.id, '\t', name, '\t', shape.blocks, '\t', shape.threads,
                               '\t', shape.cluster, '\t', shape.shared_bytes, '\t',
                               recorder.scratch_bytes, '\t', configuration_of(source), '\t',
                               usage));
      }
    }
  }
  return lines;
}

constexpr const char* kRecordPath = ROOT "/tests/cuda/plans.tsv";

Lines read_record() {
  Lines lines;
  std::ifstream file(kRecordPath);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

const Lines& actual_record() {
  static const Lines lines = make_record();
  return lines;
}

std::string without_registers_and_spills(const std::string& line) {
  return line.substr(0, line.rfind('\t', line.rfind('\t') - 1));
}

void expect_equal_lines(std::string (*compared_part)(const std::string&)) {
  const Lines recorded = read_record();
  const Lines& actual = actual_record();
  int differences = 0;
  for (size_t row = 1; row < std::min(recorded.size(), actual.size()); ++row) {
    if (compared_part(recorded[row]) == compared_part(actual[row])) continue;
    std::printf("- %s\n+ %s\n", recorded[row].c_str(), actual[row].c_str());
    ++differences;
  }
  if (differences > 0 || recorded.size() != actual.size())
    fail_msg("%s differs. If that is meant, run `./dev record`.", kRecordPath);
}

TEST(plans_are_as_recorded) { expect_equal_lines(without_registers_and_spills); }

TEST(registers_and_spills_are_as_recorded) {
  if (read_record().at(0) != compiler_line()) skip();
  expect_equal_lines([](const std::string& line) { return line; });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "--write") {
    const Lines& lines = actual_record();
    std::ofstream file(kRecordPath);
    for (const std::string& line : lines) file << line << '\n';
    return file.flush() ? 0 : 1;
  }
  const CMUnitTest tests[] = {cmocka_unit_test(plans_are_as_recorded),
                              cmocka_unit_test(registers_and_spills_are_as_recorded)};
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
