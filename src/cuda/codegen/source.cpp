#include "cuda/codegen/source.h"

#include "core/error.h"
#include "cuda/codegen/expression.h"
#include "cuda/codegen/passes.h"
#include "cuda/plan/fields.h"
#include "ir/reducers.h"

namespace tadwise::cuda {
namespace {

// Each `text_of` spells a value as C++ does.

std::string text_of(int value) { return concat(value); }
std::string text_of(unsigned char value) { return concat(int{value}); }
std::string text_of(bool value) { return value ? "true" : "false"; }
std::string text_of(ReduceOp value) { return concat("ReduceOp::", info_of(value).name); }

std::string text_of(tw::Access value) {
  switch (value) {
    case tw::Access::value: return "Access::value";
    case tw::Access::index: return "Access::index";
    case tw::Access::aligned_index: return "Access::aligned_index";
    case tw::Access::aligned: return "Access::aligned";
    case tw::Access::misaligned: return "Access::misaligned";
    case tw::Access::broadcast: return "Access::broadcast";
    case tw::Access::strided: return "Access::strided";
  }
  __builtin_unreachable();
}

std::string text_of(tw::Gather value) {
  switch (value) {
    case tw::Gather::none: return "Gather::none";
    case tw::Gather::by_vector: return "Gather::by_vector";
    case tw::Gather::by_element: return "Gather::by_element";
    case tw::Gather::within_vector: return "Gather::within_vector";
  }
  __builtin_unreachable();
}

std::string text_of(tw::Tail value) {
  switch (value) {
    case tw::Tail::none: return "Tail::none";
    case tw::Tail::overlapped: return "Tail::overlapped";
    case tw::Tail::striped: return "Tail::striped";
  }
  __builtin_unreachable();
}

std::string text_of(tw::Team value) {
  switch (value) {
    case tw::Team::part_of_warp: return "Team::part_of_warp";
    case tw::Team::block: return "Team::block";
    case tw::Team::column: return "Team::column";
  }
  __builtin_unreachable();
}

std::string text_of(tw::Span value) {
  switch (value) {
    case tw::Span::block: return "Span::block";
    case tw::Span::cluster: return "Span::cluster";
    case tw::Span::grid: return "Span::grid";
  }
  __builtin_unreachable();
}

std::string text_of(tw::Hold value) {
  switch (value) {
    case tw::Hold::values: return "Hold::values";
    case tw::Hold::inputs: return "Hold::inputs";
  }
  __builtin_unreachable();
}

std::string text_of(tw::Duplicates value) {
  switch (value) {
    case tw::Duplicates::none: return "Duplicates::none";
    case tw::Duplicates::marked: return "Duplicates::marked";
    case tw::Duplicates::searched: return "Duplicates::searched";
  }
  __builtin_unreachable();
}

// C++17 has no designated initializers, so a struct's fields are named in comments.
template <class Config>
std::string text_of(const Config& config) {
  std::string text;
  const auto add = [&](const std::string& item) { text += (text.empty() ? "" : ", ") + item; };
  if constexpr (ListField<Config>) {
    for (int index = 0; index < config.size; ++index) add(text_of(config.at[index]));
    return concat('{', config.size, ", {", text, "}}");
  } else {
    visit_fields(config, [&](std::string_view names, const auto&... fields) {
      const auto next_name = [&] {
        const std::string_view name = names.substr(0, names.find(", "));
        names.remove_prefix(std::min(name.size() + 2, names.size()));
        return name;
      };
      (add(concat("/*", next_name(), "=*/", text_of(fields))), ...);
    });
    return concat('{', text, '}');
  }
}

std::string type_lists_of(const KernelSpec& kernel) {
  std::string stored;
  for (int slot = 0; slot < kernel.dtypes.size; ++slot)
    stored += concat(slot == 0 ? "" : ", ", stored_name(kernel.dtypes.at[slot]));
  std::string results;
  for (int result = 0; result < kernel.loader.results; ++result)
    results += concat(result == 0 ? "" : ", ", name_of(kernel.program->result(result).type));
  return concat("using StoredTypes = TypeList<", stored, ">;\n", "using ResultTypes = TypeList<",
                results, ">;\n");
}

// The program's own code, after an include of what that builds on.
std::string functions_of(const KernelSpec& kernel) {
  const auto after = [](std::string_view header) {
    return concat("}\n#include \"", header, "\"\nnamespace tw {\n");
  };
  if (const auto* rows = std::get_if<tw::RowsConfig>(&kernel.config))
    return after("rows/passes.cuh") + generate_passes(kernel, *rows);
  if (std::holds_alternative<tw::ScanConfig>(kernel.config)) {
    return after("collective/scan_reducers.cuh") +
           generate_scan(*kernel.program, kernel.loader.inputs, kernel.is_outlined);
  }
  return generate_evaluate(*kernel.program, kernel.loader.inputs, kernel.is_outlined);
}

}  // namespace

std::string generate_source(const KernelSpec& kernel) {
  const Family family = kernel.family();
  const std::string config =
      std::visit([](const auto& of_family) { return text_of(of_family); }, kernel.config);
  std::string source = "#include \"base/prelude.cuh\"\nnamespace tw {\n";
  source += concat("constexpr LoaderConfig kLoader", text_of(kernel.loader), ";\n");
  source += concat("constexpr ", family.config, " kConfig", config, ";\n");
  source += type_lists_of(kernel);
  source += functions_of(kernel);
  source += concat("}\n#include \"", family.header, "\"\n");
  const bool is_list = kernel.loader.list_capacity > 0;
  source += concat(
      "TW_KERNEL(", family.kernel_name, ", ", kernel.max_threads, ", ", kernel.min_blocks,
      is_list ? ", tw::ListOf<tw::" : ", tw::", family.parameters,
      is_list ? ">) { tw::run(tw::own_item(parameters)); }\n" : ") { tw::run(parameters); }\n");
  return source;
}

}  // namespace tadwise::cuda
