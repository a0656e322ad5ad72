#pragma once

#include "runtime/engine.h"

namespace gradiff {

// Without aliasing and global state, which mean something only within one system.
Observations portable(Observations observed);

// Judges one system against another's eager engine.
class PairedTrial final : public Trial {
 public:
  // `subject_side` is the side of `subject` that plays the compiled one.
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
