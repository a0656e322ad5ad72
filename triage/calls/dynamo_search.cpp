#include "triage/calls/dynamo_search.h"

#include "support/containers.h"

namespace gradiff {
namespace {

struct ModuleSearch {
  Replayer& replayer;
  bool is_thorough;
  const OnProgress& progress;
  std::optional<WrongFrame> found = {};

  // Returns whether any of the modules that `call` calls differs from eager at all.
  bool search_below(SubjectId call) {
    bool any_differs = false;
    for (const CapturedCall& inner : replayer.calls_of_submodules(call)) {
      if (!found) any_differs = search(inner) || any_differs;
      if (!found || found->call.id != inner.id) replayer.forget({inner.id});
    }
    return any_differs;
  }

  bool search(const CapturedCall& call) {
    progress("tracing " + call.place.module.value_or(call.name) + " by itself");
    RunPair replayed(replayer, call.id);
    if (!replayed.differs()) return false;
    const bool differs_inside = search_below(call.id);
    if (found || (differs_inside && !is_thorough)) return true;
    if (Judgement judgement = replayed.judge_fully(); judgement.diverges())
      found = {call, std::move(judgement), replayer.first_op_unlike_eager(call.id)};
    return true;
  }
};

}  // namespace

std::optional<WrongFrame> find_wrong_module(Replayer& replayer, SubjectId call, bool is_thorough,
                                            const OnProgress& progress) {
  ModuleSearch search{replayer, is_thorough, progress};
  search.search_below(call);
  return std::move(search.found);
}

}  // namespace gradiff
