#include "runtime/native/aot/compiled_autograd.h"

#include "support/containers.h"

namespace gradiff::native {

// A sweep without its values, and without where on the tape it lies.
struct CompiledAutograd::Structure {
  // Fills `values` with the distinct tensors that the sweep reads, the seed first.
  Structure(const Tape& tape, const Sweep& sweep, const Term& seed, std::vector<Term>& values)
      : modes(tape.modes) {
    const auto link = [&](auto& items, const auto& item) {
      links.push_back(std::ranges::find(items, item) - items.begin());
    };
    const auto read = [&](const Term& value) {
      append_unique(values, value);
      link(values, value);
      types.push_back(*value);
    };
    const auto link_cell = [&](int cell) {
      contains(sweep.cells, cell) ? link(sweep.cells, cell) : links.push_back(-1);
    };
    read(seed);
    for (const Record* record : sweep.records) {
      steps.push_back(record->step);
      for (const int edge : record->edges) link_cell(edge);
      for (int i = 0; i < record->outputs; ++i) link_cell(record->first_output + i);
      for (const Term& saved : record->saved) read(saved);
    }
    for (const int cell : sweep.cells) {
      types.push_back(*tape[cell].value);
      links.push_back(contains(sweep.sinks, cell) ? 1 : 0);
      for (const Hook& hook : tape[cell].hooks) {
        hooks.push_back(hook.function);
        for (const auto& captured : hook.captured) read(captured.second);
      }
      hooks.push_back(nullptr);
    }
  }

  bool operator==(const Structure&) const = default;

  Modes modes;
  std::vector<decltype(Record::step)> steps;
  std::vector<ptrdiff_t> links;
  std::vector<Type> types;
  // Each cell's, ended by a null.
  std::vector<const Function*> hooks;
};

CompiledAutograd::CompiledAutograd(const CompilerOptions& options) : options_(options) {}
CompiledAutograd::~CompiledAutograd() = default;

int CompiledAutograd::captures() const { return static_cast<int>(cache_.size()); }

std::vector<Term> CompiledAutograd::run(const Tape& tape, const Sweep& sweep, const Term& seed,
                                        const HookRunner& run_hook) {
  std::vector<Term> values;
  Structure structure(tape, sweep, seed, values);
  for (const auto& [known, graph] : cache_) {
    if (known == structure) return graph.run(tape.executor(), values);
  }

  Tracer tracer;
  const std::vector<Term> inputs =
      map_to_vector(values, [&](const Term& value) { return tracer.input(*value); });
  SweepRunner runner{tracer, tape.modes.autocast()};
  runner.lift = [&](const Term& value) {
    return inputs[std::ranges::find(values, value) - values.begin()];
  };
  runner.run_hook = [&](const Hook& hook, const Term& gradient) {
    Term once = run_hook(hook, gradient, runner);
    return options_.faults.has(Fault::kHookRunTwice) ? run_hook(hook, once, runner) : once;
  };
  Graph graph = tracer.finish(tape.run(sweep, std::span(inputs).first(1), runner));
  optimize(graph, options_);
  cache_.emplace_back(std::move(structure), without_dead_code(graph));
  return cache_.back().second.run(tape.executor(), values);
}

}  // namespace gradiff::native
