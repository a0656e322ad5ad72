#pragma once

// The forms and traits that classify ops and constructs. The rest of gradiff tests these instead of
// comparing an op's name.

#include <cstdint>

namespace gradiff {

// Where a statement may stand in a program's text, and what shape it has there.
enum class Form : uint8_t {
  // Computes or writes tensors. A program's size is its number of these statements.
  kTensorOp,
  // An input or a setting, which stands at the top level of a file.
  kDeclaration,
  // Has a body in braces, as `autocast` does.
  kScope,
  // Any other statement that runs, such as a function call, `backward` or `graph_break`.
  kAction,
  // Follows a function's parameters and says what kind of function it is, as `compile` does.
  kWrapper,
  // Tells `gradiff replay` which verdict to expect, and is never run.
  kExpectation,
};

enum class Trait : uint8_t {
  // The op's result shares the first operand's memory.
  kView,
  // The op's result is a view or a copy, depending on the operand's dtype or strides.
  kMaybeView,
  // The op writes to its first operand and has no result.
  kInPlace,
  // The op's result need not be contiguous even if its operands are.
  kStrided,
  // The op's result is always contiguous.
  kContiguous,
  // Several elements of the op's result may share one memory location.
  kOverlapping,
  // The op's result never requires grad.
  kNoGrad,
  // The op's gradient is zero everywhere, as that of `floor` is.
  kZeroGradient,
  // The op's backward needs neither its operands nor its result.
  kSavesNothing,
  // The op has no second derivative.
  kOnceDifferentiable,
  // The op has no rule for forward-mode differentiation.
  kNoForwardAD,
  // The op may draw random numbers, so a program that uses it must be seeded.
  kRandom,
  // The op is defined for tensors with no elements.
  kTakesEmpty,
  // The op is defined for an operand that is None, such as a missing gradient.
  kTakesNone,
  // The generator never picks the op at random, but code that builds a construct may emit it.
  kNeverDrawn,
  // The statement names a PyTorch callable and states the types of its results.
  kOpaque,

  // The declaration makes an input tensor, and has the parameters `dtype`, `shape`, `layout`,
  // `requires_grad` and `parameter`.
  kInput,
  // The input's values are random. Its parameter `values` names the distribution, and `seed` seeds
  // it.
  kSeeded,
  // The declaration sets compiler options and has no result.
  kSetting,

  // The statement calls the function `function` with the list `arguments`.
  kCall,
  // The statement runs a backward pass from `x`, with the cotangent `gradient`.
  kDifferentiates,
  // The backward pass adds its results to tensors' `.grad` attributes.
  kAccumulates,
  // The construct has no side effect, and may be in a function that `vmap` or the like transforms.
  kPure,
  // The construct computes its result itself, as an op does, and its functions only assist.
  kComputes,
  // The scope turns autocast on or off.
  kSetsAutocast,
  // The scope catches errors, so a name that its body defines may not exist afterwards.
  kCatchesErrors,

  // The wrapper applies `torch.compile` to its function.
  kCompiles,
  // The wrapper makes its function an `nn.Module`, which owns the inputs that the function reads.
  kModule,
  // The wrapper makes its function a custom autograd function. Its parameters and results must not
  // change, because the separate backward function has to match them.
  kCustomBackward,
  // Autograd may run the wrapped function a second time during backward.
  kRecomputes,
};

}  // namespace gradiff
