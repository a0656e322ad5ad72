#pragma once

#include <string>

namespace gradiff {

// One of PyTorch's own settings, as in `--config inductor.epilogue_fusion=False`.
struct Setting {
  // The full Python name: "torch._inductor.config.epilogue_fusion". The native engines' start with
  // "native.", and their values are plain text.
  std::string name;
  // A Python literal.
  std::string value;

  bool is_native() const { return name.starts_with("native."); }
  bool operator==(const Setting&) const = default;
};

// "inductor.cpp.simdlen=0", "torch._inductor.config.cpp.simdlen=0" and, as in `torch.compile`'s
// options, "cpp.simdlen=0" are the same. Throws InputError, which `source` begins, also for
// a setting that a file may not hold (see setting_trust.h).
Setting read_setting(const std::string& text, std::string_view source);

}  // namespace gradiff
