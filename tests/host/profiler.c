/* Stands in for a profiler. NVTX loads it from NVTX_INJECTION64_PATH, and it logs each range as
 * "(name)". */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <string.h>

char profiler_log[4096];

static int log_text(const char* first, const char* second) {
  const size_t used = strlen(profiler_log);
  snprintf(profiler_log + used, sizeof profiler_log - used, "%s%s", first, second);
  return 0;
}

static int push_range(const char* name) { return log_text("(", name); }
static int pop_range(void) { return log_text(")", ""); }

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const NvtxExportTableCallbacks* callbacks = export_table(NVTX_ETID_CALLBACKS);
  NvtxFunctionTable functions = NULL;
  unsigned count = 0;
  if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &functions, &count)) return 0;
  *functions[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)(void (*)(void))push_range;
  *functions[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)(void (*)(void))pop_range;
  return 1;
}
