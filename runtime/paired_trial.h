#pragma once

#include "runtime/engine.h"

namespace gradiff {

// Strips aliasing and global state from observations, because they cannot be compared between
// PyTorch and a native engine.
Observations portable(Observations observed);

// A trial that compares runs on two different engines, such as PyTorch's eager with a native
// engine. The trial `reference` supplies the eager run and the float64 runs, and the trial
// `subject` supplies the run that is judged against them.
class PairedTrial final : public Trial {
 public:
  // `subject_side` says whether the eager or the compiled run of `subject` is judged. The oracle
  // sees that run as the compiled one in either case.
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
