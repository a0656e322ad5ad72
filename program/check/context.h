#pragma once

#include <optional>

#include "program/ir/tensor.h"
#include "program/ir/value.h"

namespace gradiff {

// The dtype that autocast lowers to. Empty when autocast is off.
using Autocast = std::optional<DType>;

// The scopes and calls that surround a statement when it runs.
struct Context {
  bool autocast_on = false;
  // The dtype is kept while autocast is off, because an inner `autocast(inherit)` turns it on
  // again.
  DType autocast_dtype = DType::kBF16;
  bool in_autocast_object = false;
  bool grad = true;
  bool inference = false;
  bool compiled_autograd = false;
  bool catches_errors = false;
  int depth = 0;

  // The name of the outermost compiled function, or empty outside compiled code, and the autocast
  // around the call of that function.
  Name compiled;
  Autocast around_compiled;
  // Whether some scope inside the outermost compiled function has changed the autocast, even if an
  // inner scope has changed it back.
  bool has_other_autocast = false;
  bool fullgraph = false;

  // True in code that PyTorch calls on the program's behalf, such as a checkpoint, a custom
  // function or a hook. Autograd forbids much there.
  bool in_callback = false;
  // The code here must not write to a storage that is older than this one.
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
