// Generates state that a forward pass both writes and uses, as a step counter or a moving average
// is. In a module, such a tensor becomes a buffer.
#include "program/build/moves.h"
#include "program/constructs/functions/module.h"
#include "program/language/table.h"

namespace gradiff {
namespace {

constexpr Feature kBufferWrite{.name = "buffer_write",
                               .share = 0.05,
                               .description = "buffers that a forward pass updates and then uses"};

void update_buffer(Builder& b, const Ref& buffer, const Value& x) {
  if (b.rng().chance(0.3)) {
    b.emit(make("lerp_", {buffer, b.apply("detach", {x}), 0.3}));
  } else if (b.rng().chance(0.5)) {
    const char* op = b.rng().pick({"mul_", "add_"});
    b.emit(make(op, {buffer, b.rng().pick<Value>({2, 0.5})}));
  } else {
    b.emit_any([](const Op& op) { return op.has(Trait::kInPlace); }, {buffer});
  }
}

void write_and_use_buffer(Builder& b, const Value& x) {
  TensorType type = b.type_of(x);
  type.shape = b.broadcastable(type.shape);
  const Ref buffer = b.new_input({.type = type, .differentiable = false, .exclusive = true});
  // A module's first operand becomes its argument, so that must be `x` and not the buffer.
  const Value operand = b.rng().chance(0.2) ? b.apply("add", {x, buffer})
                                            : b.apply(b.rng().pick({"sin", "clone"}), {x});
  update_buffer(b, buffer, operand);
  b.apply(b.rng().pick({"mul", "mul", "add", "maximum"}), {buffer, operand});
}

void add_buffer_write(Builder& b) {
  const Value x = b.pick({kFloats});
  if (b.rng().chance(0.25)) return write_and_use_buffer(b, x);
  call_new_module(b, {}, [&] { write_and_use_buffer(b, x); });
}

}  // namespace

void declare_buffers(Table& t) {
  t.generate(Slot::kInsteadOfOp, kBufferWrite, 0.3, add_buffer_write);
}

}  // namespace gradiff
