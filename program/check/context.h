#pragma once

#include <optional>

#include "program/ir/tensor.h"
#include "program/ir/value.h"

namespace gradiff {

// The dtype that autocast lowers to, or nothing when it is off.
using Autocast = std::optional<DType>;

// What surrounds a statement when it runs.
struct Context {
  bool autocast_on = false;
  // Outlives `autocast(off)`, so that an inner scope can inherit it.
  DType autocast_dtype = DType::kBF16;
  bool in_autocast_object = false;
  bool grad = true;
  bool inference = false;
  bool compiled_autograd = false;
  bool catches_errors = false;
  int depth = 0;

  // The outermost compiled function, if any, and the autocast around its call.
  Name compiled;
  Autocast around_compiled;
  // Whether any scope between that call and here has another, even one that is overridden since.
  bool has_other_autocast = false;
  bool fullgraph = false;

  // Inside a checkpoint, a custom function or a hook, where autograd forbids much.
  bool managed = false;
  // Storages older than this must not be written.
  StorageId first_writable{};

  Autocast autocast() const { return autocast_on ? Autocast(autocast_dtype) : std::nullopt; }
  void enter_autocast(bool on, DType dtype) {
    autocast_on = on;
    autocast_dtype = dtype;
    has_other_autocast |= !compiled.empty() && autocast() != around_compiled;
  }
  bool records_grad() const { return grad && !inference; }
};

}  // namespace gradiff
