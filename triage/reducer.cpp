#include "triage/reducer.h"

#include <unordered_set>

#include "program/checker.h"
#include "program/edit.h"
#include "program/text.h"
#include "support/interrupt.h"
#include "triage/simplifications.h"

namespace gradiff {
namespace {

class Reducer {
 public:
  Reducer(Program program, Device device, const StillFails& still_fails)
      : device_(device),
        rigor_(passes(program, device, Rigor::kStrict) ? Rigor::kStrict : Rigor::kLenient),
        still_fails_(still_fails),
        result_{std::move(program)} {
    tried_.insert(canonical(result_.program));
  }

  Reduced run() {
    try {
      for (bool progress = true; progress;) {
        progress = false;
        for (const Pass pass : passes_in_order()) progress = apply(pass) || progress;
      }
    } catch (const Interrupted&) {
      result_.complete = false;
    }
    return std::move(result_);
  }

 private:
  // Without seeds, since two edits that undo each other would otherwise draw new ones for ever.
  static std::string canonical(Program program) {
    for (Statement& input : program.declarations) {
      if (input.is("tensor")) input["seed"] = 0;
    }
    renumber(program);
    return print(program);
  }

  // After a success the list is made anew, and the same position holds the next edit.
  bool apply(Pass pass) {
    bool progress = false;
    std::vector<Edit> edits = pass(result_.program, device_);
    for (size_t i = 0; i < edits.size();) {
      if (attempt(edits[i])) {
        progress = true;
        edits = pass(result_.program, device_);
      } else {
        ++i;
      }
    }
    return progress;
  }

  bool attempt(const Edit& edit) {
    Program candidate = result_.program;
    edit(candidate);
    tidy(candidate, device_);
    if (!tried_.insert(canonical(candidate)).second || !passes(candidate, device_, rigor_))
      return false;
    ++result_.attempts;
    if (!still_fails_(candidate)) return false;
    result_.program = std::move(candidate);
    return true;
  }

  Device device_;
  Rigor rigor_;
  const StillFails& still_fails_;
  Reduced result_;
  std::unordered_set<std::string> tried_;
};

}  // namespace

Reduced reduce(Program program, Device device, const StillFails& still_fails) {
  program.expectations.clear();
  make_names_unique(program);
  return Reducer(std::move(program), device, still_fails).run();
}

}  // namespace gradiff
