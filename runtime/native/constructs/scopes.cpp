// The native meaning of the scopes: autocast, the grad modes and compiled autograd.
#include "runtime/native/constructs/definitions.h"

namespace gradiff::native {
namespace {

void enter_autocast_scope(Tape& tape, const Statement& scope) {
  Modes& modes = tape.modes;
  modes.autocast_on = scope["dtype"] != "off";
  modes.autocast_dtype = find_dtype(scope["dtype"].word()).value_or(modes.autocast_dtype);
  if (!scope["cache_enabled"].is_none()) modes.cache_weights = scope.flag("cache_enabled");
  tape.enter_autocast();
}

void enter_inference_mode(Tape& tape, const Statement& scope) {
  tape.modes.inference = scope.flag("mode");
  tape.modes.grad = !tape.modes.inference;
}

}  // namespace

void define_scopes(Constructs& table) {
  table.add("autocast",
            {.enter = enter_autocast_scope, .leave = [](Tape& tape) { tape.leave_autocast(); }});
  table.add("no_grad", {.enter = [](Tape& tape, const Statement&) { tape.modes.grad = false; }});
  table.add("enable_grad", {.enter = [](Tape& tape, const Statement&) { tape.modes.grad = true; }});
  table.add("set_grad_enabled",
            {.enter = [](Tape& tape, const Statement& s) { tape.modes.grad = s.flag("mode"); }});
  table.add("inference_mode", {.enter = enter_inference_mode});
  table.add("compiled_autograd", {.compiles_backward = [](const Statement&) { return true; }});
}

}  // namespace gradiff::native
