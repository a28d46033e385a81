#include "sweep.h"

#include <regex>

namespace bench {
namespace {

// Rows as in steps.tsv, where T is the dtype, N the number of rows, and D their width.
constexpr const char* kNorms[] = {
    "sweep/rms/T/D\tapply\tx=T[N,D] w=T[D]\t"
    "y = x * rsqrt(mean(x * x) + 1e-6) * w\ty=T\t16",
    "sweep/layer/T/D\tapply\tx=T[N,D] w=T[D] b=T[D]\t"
    "m = mean(x); rs = rsqrt(var(x) + 1e-5); y = (x - m) * rs * w + b\ty=T m=f32 rs=f32\t16",
    "sweep/rms_backward/T/D\tapply\tx=T[N,D] dy=T[N,D] w=T[D] rs=f32[N,1]\t"
    "n = x * rs; g = dy * w; dx = rs * (g - n * mean(g * n)); dw = sum(dy * n, axis=0)\t"
    "dx=T dw=f32\t16",
    "sweep/layer_backward/T/D\tapply\tx=T[N,D] dy=T[N,D] w=T[D] m=f32[N,1] rs=f32[N,1]\t"
    "n = (x - m) * rs; g = dy * w; dx = rs * (g - mean(g) - n * mean(g * n)); "
    "dw = sum(dy * n, axis=0); db = sum(dy, axis=0)\tdx=T dw=f32 db=f32\t16"};

// Powers of two, their neighbours, and primes.
constexpr int64_t kWidths[] = {
    8,     9,     13,    16,    17,    31,    32,    33,    61,    64,     65,    127,   128,
    129,   251,   256,   257,   511,   512,   513,   769,   1021,  1024,   1025,  2047,  2048,
    2049,  3079,  4095,  4096,  4097,  6151,  8191,  8192,  8193,  12289,  16383, 16384, 16385,
    24593, 32767, 32768, 32769, 50021, 65535, 65536, 65537, 98317, 131071, 131072};

constexpr int64_t kActivationBytes = 256 << 20;

}  // namespace

std::vector<Case> norm_sweep(int32_t device_type) {
  const std::regex dtype_mark("T");
  const std::regex rows_mark("N");
  const std::regex width_mark("D");
  std::vector<Case> cases;
  for (const char* norm : kNorms) {
    for (const auto& [dtype, size] : {std::pair("bf16", 2), std::pair("f32", 4)}) {
      for (const int64_t width : kWidths) {
        std::string row = std::regex_replace(norm, dtype_mark, dtype);
        row = std::regex_replace(row, rows_mark, std::to_string(kActivationBytes / size / width));
        cases.emplace_back(std::regex_replace(row, width_mark, std::to_string(width)), device_type);
      }
    }
  }
  return cases;
}

}  // namespace bench
