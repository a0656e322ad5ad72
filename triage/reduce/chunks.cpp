#include "triage/reduce/chunks.h"

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "triage/reduce/outputs.h"
#include "triage/reduce/slicing.h"

namespace gradiff {
namespace {

// A chunk is a group of statements that run one after another, and that the reducer tries to remove
// together. Each statement is given by its index in `places(program)`.
using Chunk = std::span<const size_t>;

void add_halves(Chunk chunk, std::vector<Chunk>& halves) {
  if (chunk.size() < 2) return;
  halves.push_back(chunk.first(chunk.size() / 2));
  halves.push_back(chunk.subspan(chunk.size() / 2));
}

// The op's arguments in order. An opaque op keeps those of its callable in a list of their own.
Value::List& arguments_of(Statement& op) {
  return op.has(Trait::kOpaque) ? op["arguments"].as<Value::List>() : op.args;
}

std::vector<bool> without(std::vector<bool> is_suspect, Chunk chunk) {
  for (const size_t place : chunk) is_suspect[place] = false;
  return is_suspect;
}

}  // namespace

void remove_chunks(Program program, Device device, Form form, const KeepFirst& keep_first) {
  const Slicer slicer(std::move(program), device);
  const std::vector<size_t> statements = slicer.statements_of(form);
  std::vector<bool> is_suspect(slicer.place_count(), true);
  // `chunks` holds the groups of statements to try removing in this round. They come in pairs,
  // which are the two halves of a group that the previous round could not remove as a whole.
  std::vector<Chunk> chunks;
  add_halves(statements, chunks);
  while (!chunks.empty()) {
    std::vector<Chunk> smaller;
    for (size_t next = 0; next < chunks.size();) {
      Edits removals;
      for (size_t i = next; i < chunks.size(); ++i) {
        removals.emplace_back(
            [&, i](Program& p) { p = slicer.slice(without(is_suspect, chunks[i])); });
      }
      const size_t removed = next + keep_first(removals).value_or(removals.size());
      for (; next < removed; ++next) add_halves(chunks[next], smaller);
      if (removed == chunks.size()) break;
      is_suspect = without(std::move(is_suspect), chunks[next++]);
      // The two halves of a chunk could not be removed together. So if the first half has just been
      // removed, the second half cannot be, and it is split further without a test.
      if (removed % 2 == 0) add_halves(chunks[next++], smaller);
    }
    chunks = std::move(smaller);
  }
}

void return_intermediate(Program program, Device device, const KeepFirst& keep_first) {
  const std::vector<Place> statements = places(program);
  const Dataflow flow = trace_dataflow(program, statements, device);
  std::vector<const Dataflow::Variable*> values;
  for (const Dataflow::Variable& variable : flow.variables) {
    if (variable.is_computed) values.push_back(&variable);
  }
  for (size_t low = 0, high = values.size(); low < high;) {
    const size_t middle = (low + high) / 2;
    const Edit cut = [&](Program& p) {
      p = program;
      make_only_output(p, values[middle]->name, values[middle]->tensor.requires_grad());
    };
    if (keep_first({cut})) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
}

Edits halve_operand_lists(const Program& program, Device /*device*/) {
  // A list of up to this many operands is never halved. It may have a length that its op requires,
  // and then half of it would be invalid.
  constexpr size_t kLongestFixedList = 8;
  Edits edits;
  for_each_place_backwards(program, [&](size_t index, const Place& place) {
    const Statement& statement = place.statement();
    if (statement.op->form != Form::kTensorOp) return;
    const Value::List& arguments = arguments_of(place.statement());
    for (size_t arg = 0; arg < arguments.size(); ++arg) {
      const Value::List items = arguments[arg].items();
      if (items.size() <= kLongestFixedList || !items[0].is<Ref>()) continue;
      const auto middle = items.begin() + std::ssize(items) / 2;
      for (const Value::List& half :
           {Value::List(items.begin(), middle), Value::List(middle, items.end())}) {
        edits.push_back(edit_at(
            index, [=](Program&, const Place& op) { arguments_of(op.statement())[arg] = half; }));
      }
    }
  });
  return edits;
}

}  // namespace gradiff
