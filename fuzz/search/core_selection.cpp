#include "fuzz/search/core_selection.h"

#include "runtime/native/engine.h"

namespace gradiff {

Selection within_core(Selection selection) {
  std::string others;
  for (const Op* op : all_ops()) {
    if (op->form == Form::kTensorOp && !has_native_definition(*op)) others += ",-" + op->name;
  }
  selection.select_ops(others);
  selection.select_features(
      "-autocast_object,-module_hook,-custom_function,-checkpoint,-create_graph,-caught_error,"
      "-write,-integers");
  return selection;
}

}  // namespace gradiff
