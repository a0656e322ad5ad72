#pragma once

#include <string>

namespace gradiff {

// One of PyTorch's own settings, as in `--config inductor.epilogue_fusion=False`.
struct Setting {
  // The setting's full Python name, such as "torch._inductor.config.epilogue_fusion". A setting of
  // the native engines starts with "native." instead.
  std::string name;
  // The value as a Python literal, or as plain text for a setting of the native engines.
  std::string value;

  bool is_native() const { return name.starts_with("native."); }
  bool operator==(const Setting&) const = default;
};

// Parses a setting from a file. The texts "inductor.cpp.simdlen=0",
// "torch._inductor.config.cpp.simdlen=0" and "cpp.simdlen=0" all mean the same. Throws InputError,
// with `source` at the start of the message, if the text is malformed or if a file may not hold the
// setting (see setting_trust.h).
Setting read_setting(const std::string& text, std::string_view source);

}  // namespace gradiff
