#include "fuzz/search/native_selection.h"

#include "runtime/native/engine.h"

namespace gradiff {

Selection native_subset(Selection selection) {
  selection.aim_at({std::string(native_backend().name), selection.device()}, nullptr);
  std::string others;
  for (const Op* op : all_ops()) {
    if (op->form == Form::kTensorOp && !has_native_definition(*op)) others += ",-" + op->name;
  }
  selection.drop_sampled_ops();
  selection.select_ops(others);
  for (const Feature* feature : all_features()) {
    if (!feature->is_native) selection.select_features("-" + std::string(feature->name));
  }
  return selection;
}

}  // namespace gradiff
