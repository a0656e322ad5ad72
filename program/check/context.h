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
  // The dtype of the innermost autocast scope that named one. It is remembered while autocast is
  // off, because an inner `autocast(inherit)` turns autocast back on with this dtype.
  DType autocast_dtype = DType::kBF16;
  bool in_autocast_object = false;
  bool grad = true;
  bool inference = false;
  bool compiled_autograd = false;
  bool catches_errors = false;
  int depth = 0;

  // `compiled` names the outermost compiled function that is running, and is empty outside compiled
  // code. `around_compiled` is the autocast state in which that function was called.
  Name compiled;
  Autocast around_compiled;
  // Whether some scope inside the outermost compiled function has changed the autocast, even if an
  // inner scope has changed it back.
  bool has_other_autocast = false;
  bool fullgraph = false;

  // True in code that PyTorch calls on the program's behalf, such as a checkpoint, a custom
  // function or a hook. Generated programs avoid statements such as `backward` and `detach_` there.
  bool in_callback = false;
  // True in a function that PyTorch transforms or captures whole, as `vmap` and `while_loop` do. A
  // generated program has no side effects and no random ops there.
  bool is_pure = false;
  // True while derivatives are computed in forward mode.
  bool has_tangents = false;
  // A generated program may write only to storages with this id or a later one. Code that autograd
  // may run again, such as a checkpoint, sets it to protect the tensors that existed before.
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
