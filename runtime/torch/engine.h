#pragma once

#include <memory>

#include "runtime/engine.h"
#include "runtime/torch/process/worker.h"

namespace gradiff {

// Runs programs in one persistent worker, which is replaced when it dies or leaks state.
class TorchEngine final : public Engine {
 public:
  explicit TorchEngine(PyTorch& torch, bool traces_lines = false)
      : torch_(torch), traces_lines_(traces_lines) {}

  std::unique_ptr<Trial> prepare(const Program& program, const Target& target) override;
  void forget() override;
  void restart() override { worker_.reset(); }

 private:
  class ProgramTrial;

  // Completes a request, and makes sure of a worker to send it to.
  Worker& worker_for(Json& request);

  PyTorch& torch_;
  bool traces_lines_;
  std::unique_ptr<Worker> worker_;
  int programs_in_worker_ = 0;
  bool must_forget_ = false;
};

}  // namespace gradiff
