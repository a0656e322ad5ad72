#pragma once

#include <memory>

#include "runtime/engine.h"
#include "runtime/torch/process/worker.h"

namespace gradiff {

// Runs programs on PyTorch in one long-lived worker, which is replaced if it dies or if a program
// leaves PyTorch's global state changed.
class TorchEngine final : public Engine {
 public:
  explicit TorchEngine(PyTorch& torch, std::optional<Tracing> tracing = {})
      : torch_(torch), tracing_(std::move(tracing)) {}

  std::unique_ptr<Trial> prepare(const Program& program, const Target& target) override;
  void discard_compiled_code() override;
  void restart() override { worker_.reset(); }

 private:
  class ProgramTrial;

  // Returns a usable worker, starting one if necessary, and notes in `request` whether the worker
  // must discard its compiled code first.
  Worker& worker_for(Json& request);

  PyTorch& torch_;
  std::optional<Tracing> tracing_;
  std::unique_ptr<Worker> worker_;
  int programs_in_worker_ = 0;
  bool must_discard_ = false;
};

}  // namespace gradiff
