#pragma once

#include "runtime/engine.h"

namespace gradiff {

// Strips aliasing and global state from observations, because they cannot be compared between
// PyTorch and a native engine.
Observations portable(Observations observed);

// A trial whose two sides run on different systems, such as PyTorch's eager against a native
// engine. The eager side and the float64 runs come from `reference`.
class PairedTrial final : public Trial {
 public:
  // `subject_side` says which side of `subject` is run as this trial's compiled side.
  PairedTrial(std::unique_ptr<Trial> reference, std::unique_ptr<Trial> subject, Side subject_side)
      : reference_(std::move(reference)),
        subject_(std::move(subject)),
        subject_side_(subject_side) {}

  Observations run(Side side) override;
  std::optional<Failure> run_in_float64(const Float64Request& request,
                                        const Float64Sink& sink) override {
    return reference_->run_in_float64(request, sink);
  }

 private:
  std::unique_ptr<Trial> reference_;
  std::unique_ptr<Trial> subject_;
  Side subject_side_;
};

}  // namespace gradiff
