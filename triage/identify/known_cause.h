#pragma once

// A known cause is a bug or documented limit of PyTorch that gradiff recognises, so that it is not
// reported as new. docs/known-causes.md describes the files that hold them.

#include <optional>
#include <string>
#include <vector>

#include "oracles/judgement.h"
#include "program/ir/program.h"
#include "program/target/setting.h"

namespace gradiff {

// The cause that was found for one divergence, with the description and the workaround to show the
// user.
struct Cause {
  std::string name;
  std::string description;
  // The public report of this cause, or empty.
  std::string link = {};
  // "documented" or "open bug" for a known cause, and "found by experiment" for a script's own
  // compiler setting.
  std::string status = {};
  std::string remedy = {};
  // True if gradiff reran the program or script with the workaround in `remedy`, and the divergence
  // went away.
  bool remedy_was_tried = false;
  // The next three fields are empty for a cause from a JSON file.
  std::string title = {};
  // Links to reports that are about something similar.
  std::vector<std::string> related = {};
  // The PyTorch releases on which the cause has been seen.
  std::vector<std::string> seen_in = {};
};

// A cure is a known cause's workaround in a form that gradiff can apply. If it removes a
// divergence, that confirms the cause.
struct Cure {
  std::vector<Setting> settings;
  // The names of options, such as `use_reentrant`, that are reset to their defaults in every
  // statement of the program.
  std::vector<std::string> dropped_options;
  // Parts of the compiler to turn off, such as "lowerings: aten.sum.default".
  std::vector<std::string> skipped_parts = {};

  bool empty() const {
    return settings.empty() && dropped_options.empty() && skipped_parts.empty();
  }
  Program applied_to(Program program) const;
};

// What a divergence must look like to have a cause. An empty list allows anything.
struct CausePattern {
  std::vector<std::string> kinds = {};
  std::vector<std::string> symptoms = {};
  std::vector<std::string> messages = {};
  // Each of these must be used. It may be a list of alternatives with wildcards, as in "a*|b".
  std::vector<std::string> uses = {};

  bool empty() const {
    return kinds.empty() && symptoms.empty() && messages.empty() && uses.empty();
  }
  // `used` names the ops, constructs and options in the program or script.
  bool fits(const Judgement& judgement, const std::vector<std::string>& used) const;
  // Whether one of `uses` stands for this name.
  bool mentions(const std::string& name) const;
};

// A program that shows a known cause.
struct Repro {
  std::string file;
  std::string text;
};

// One way in which a cause shows, and the change that removes it.
struct CauseForm {
  CausePattern pattern = {};
  Cure cure = {};
};

struct KnownCause {
  Cause cause;
  CausePattern pattern = {};
  Cure cure = {};
  // The cause applies from the release `since` up to, but not in, `before`. Either may be empty.
  std::vector<int> since = {}, before = {};
  // If this is set, the cause is also tried on scripts and on programs that are not reduced yet,
  // the lowest number first.
  std::optional<int> priority = {};

  // The remaining fields are empty for a cause from a JSON file.
  std::vector<Repro> repros = {};
  // Further ways in which the cause shows in a reduced program, such as an exception that follows
  // from a silent fault.
  std::vector<CauseForm> other_forms = {};
  // The simplest backend that shows the first repro.
  std::string backend = {};
  // What the user sees, such as "wrong gradient" or "exception".
  std::string effect = {};

  bool applies_to(const std::string& torch_version) const;
  // Whether `after`, the judgement once the cure is applied, confirms that `before` had this cause.
  static bool is_cured(const Judgement& before, const Judgement& after);
  // Returns `cause`, with a remedy that says what the cure changes.
  Cause with_tried_cure() const;
};

}  // namespace gradiff
