#pragma once

// A symptom says how an eager and a compiled run differ. It holds no tensor names and no numbers,
// so it stays equal while a program is reduced.
//
// Code should compare symptoms or call their methods, and never search their text. There are two
// texts: triage/identify/frozen_key.h gives the one that findings' ids hash, and
// triage/report/title.h the one that people read.

#include <cstdint>
#include <string>
#include <vector>

namespace gradiff {

struct Symptom {
  enum class Type : uint8_t {
    // A tensor's values are outside the rounding envelope.
    kWrongValues,
    // An element is finite in one run, and NaN or infinite in the other.
    kNonFinite,

    // In the names of the form kXForY, the compiled run has X where the eager run has Y.
    kNoneForTensor,
    kZerosForNone,
    kZerosAndNansForNone,
    kTensorForNone,
    kPythonValueForNone,

    kOtherPythonType,
    kOtherDType,
    kOtherShape,
    kLosesRequiresGrad,
    kGainsRequiresGrad,
    kLosesAlias,
    kGainsAlias,
    kMissingTensor,
    kExtraTensor,

    // A compiled call leaves another value in a Python object than the eager call does.
    kWrongPythonState,
    // A compiled call changes a Python object that the eager call leaves alone.
    kExtraPythonState,
    // A piece of PyTorch's global state, such as grad mode, is left different by the eager and the
    // compiled run.
    kGlobalStateChanged,

    kException,
    kCrash,
    kHang,
    kOutOfMemory,
    // An assertion in the user's script fails only in the compiled run.
    kOwnCheckFails,

    // One of the user's custom ops does not do what it declares.
    kUndeclaredWrite,
    kUndeclaredAlias,
    kWrongFakeKernel,
    kWrongBackward,
  };

  Type type = Type::kWrongValues;
  // True if the tensor that differs is a gradient.
  bool in_gradient = false;
  // True if the eager run, and not the compiled run, is the one that raises, crashes or hangs.
  bool eager_fails = false;
  // `detail` tells symptoms of one type apart. It holds an exception's normalized message, a
  // crash's signal, the name of the global state or of the custom op, or the Python value that
  // replaces None.
  std::string detail = {};

  bool is_non_finite() const { return type == Type::kNonFinite; }
  // Whether the eager run has None where the compiled run has a value.
  bool replaces_none() const;
  // Whether the difference is in autograd's bookkeeping: in what is None, or in what requires grad.
  // Such a difference does not depend on which ops compute the tensor.
  bool is_bookkeeping() const;
  bool blames_custom_op() const;

  bool operator==(const Symptom&) const = default;
};

// The symptom's name in `finding.json` and in known-cause files, such as "wrong_gradient". The name
// leaves out `eager_fails` and `detail`.
std::string name_of(const Symptom& symptom);

// Every name that `name_of` can return for a symptom.
std::vector<std::string> symptom_names();

}  // namespace gradiff
