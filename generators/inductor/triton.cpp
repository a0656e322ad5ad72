#include "generators/inductor/triton.h"

#include <algorithm>

#include "program/build/moves.h"
#include "program/constructs/compiler/config.h"
#include "program/ir/edit.h"

namespace gradiff {
namespace {

// In each pair, the first setting has an effect only if the second is on.
constexpr std::array<std::pair<std::string_view, std::string_view>, 2> kPrerequisites{{
    {"use_tensor_descriptor", "assume_aligned_inputs"},
    {"tile_reductions", "prefer_nd_tiling"},
}};

// Under these settings, Inductor pattern-matches each index expression with SymPy. That takes time
// exponential in the tensor's rank, so programs with high ranks must not use them.
constexpr std::array<std::string_view, 4> kMatchingSettings{
    "prefer_nd_tiling", "tile_reductions", "use_block_ptr", "use_tensor_descriptor"};
constexpr int kMostDimsToMatch = 3;

Ref new_matrix(Builder& b, int64_t rows, int64_t columns) {
  const DType dtype = is_float(b.profile().dtype) ? b.profile().dtype : DType::kF32;
  const Ref matrix = b.new_input({{dtype, {rows, columns}}});
  b.cursor() = matrix.name;
  return b.rng().chance(0.3) ? grow_pointwise(b, 1) : matrix;
}

Ref reduced(Builder& b, const Ref& tensor, int dim, bool keepdim) {
  return b.apply(b.rng().pick({"sum", "sum", "mean", "amax", "amax", "amin"}), {tensor, Shape{dim}},
                 {{"keepdim", keepdim}});
}

// Emits an op that changes each row of the matrix by a statistic of that row, as a norm or a
// softmax does.
Ref normalized(Builder& b, const Ref& matrix) {
  const Shape row{b.type_of(matrix).size(-1)};
  if (b.rng().chance(0.5)) return b.apply(b.rng().pick({"layer_norm", "rms_norm"}), {matrix, row});
  if (b.rng().chance(0.3)) return b.apply("softmax", {matrix, -1});
  const Ref statistic = reduced(b, matrix, -1, true);
  return b.apply(b.rng().pick({"sub", "mul"}), {matrix, statistic});
}

Ref new_normalized_rows(Builder& b) {
  const auto rows = b.rng().pick<int64_t>({1, 2, 3, 5, 8});
  return normalized(b, new_matrix(b, rows, b.rng().pick<int64_t>({32, 64, 96, 256, 1056, 2048})));
}

// Splits the last dim into groups of this size.
Ref grouped(Builder& b, const Ref& tensor, int64_t size) {
  Shape shape = b.type_of(tensor).shape;
  shape.back() /= size;
  shape.push_back(size);
  return b.apply("reshape", {tensor, shape});
}

// Combines neighbouring elements, as rotary embeddings and the packing of 4-bit values do.
void combine_neighbours(Builder& b, const Ref& tensor) {
  const auto count = b.rng().pick<int64_t>({2, 2, 2, 4});
  const Ref lanes = grouped(b, tensor, count);
  Ref result = b.apply("select", {lanes, -1, 0});
  for (int64_t lane = 1; lane < count; ++lane) {
    const Ref next = b.apply("select", {lanes, -1, lane});
    result = b.apply(b.rng().pick({"add", "sub", "mul"}), {result, next});
  }
}

void add_combined_neighbours(Builder& b) { combine_neighbours(b, new_normalized_rows(b)); }

// Emits a norm, and then a scale for each small group in a row, as block quantization does.
void add_group_scales(Builder& b) {
  const Ref rows = new_normalized_rows(b);
  const Ref groups = grouped(b, rows, b.rng().pick<int64_t>({8, 16, 16, 32}));
  const Ref source = b.rng().chance(0.4) ? b.apply("abs", {groups}) : groups;
  reduced(b, source, -1, true);
  const Ref scales = grow_pointwise(b, b.rng().chance(0.4) ? 1 : 0);
  if (b.rng().chance(0.25)) return;
  const Ref scaled = b.apply(b.rng().pick({"mul", "sub"}), {groups, scales});
  if (b.rng().chance(0.4)) combine_neighbours(b, scaled);
}

// Emits reductions of one matrix along both its rows and its columns, like those in the backward
// pass of a normalisation layer.
void add_crossed_reductions(Builder& b) {
  const auto rows = b.rng().pick<int64_t>({17, 32, 70, 130});
  const Ref matrix = new_matrix(b, rows, b.rng().pick<int64_t>({9, 16, 33, 64}));
  const Ref of_rows = reduced(b, matrix, 1, false);
  const Ref of_columns = b.apply(b.rng().pick({"sum", "sum", "mean"}), {matrix, Shape{0}});
  b.apply("cat", {Value::List{of_rows, of_columns}});
}

void add_normalized_product(Builder& b) {
  const auto size = [&] { return b.rng().pick<int64_t>({3, 16, 17, 32, 40}); };
  const int64_t inner = size();
  const Ref left = new_matrix(b, size(), inner);
  const Ref right = new_matrix(b, inner, size());
  const Ref product = b.apply("matmul", {left, right});
  if (b.rng().chance(0.7)) normalized(b, product);
}

// Emits reductions that share no tensor, whose kernels Inductor can combine into one launch.
void add_independent_kernels(Builder& b) {
  Value::List results;
  for (int64_t count = b.rng().between(2, 3); count > 0; --count) {
    const int64_t rows = b.rng().between(1, 9);
    const Ref matrix = new_matrix(b, rows, b.rng().pick<int64_t>({9, 20, 64, 1030}));
    results.emplace_back(reduced(b, matrix, 1, false));
  }
  b.apply("cat", {results});
}

}  // namespace

const Fusion* draw_fusion(const Selection& selection, Rng& rng) {
  static constexpr std::array<Fusion, 6> kFusions{{
      {add_combined_neighbours, ""},
      {add_group_scales, ""},
      {add_group_scales, "persistent_reductions"},
      {add_crossed_reductions, "mix_order_reduction_non_strict_mode"},
      {add_normalized_product, "native_matmul"},
      {add_independent_kernels, "combo_kernels"},
  }};

  if (!selection.for_triton || !rng.chance(0.2 * selection.weight(kBlocks))) return nullptr;
  return &kFusions.at(rng.below(kFusions.size()));
}

void add_triton_settings(Builder& b, const Selection& selection, const Fusion* fusion) {
  const double weight = selection.weight(kConfig);
  Statement config = make("config");
  const auto draw = [&](std::string_view setting) {
    config[setting] = config.op->params[config.op->index_of(setting)].domain.draw(b);
  };
  if (fusion != nullptr && !fusion->setting.empty() && weight > 0) draw(fusion->setting);
  for (int count = b.rng().chance(0.5 * weight) ? b.rng().pick({1, 2, 3}) : 0; count > 0; --count)
    draw(b.rng().pick(triton_settings()));
  for (const auto& [setting, prerequisite] : kPrerequisites) {
    if (!config[setting].is_none()) config[prerequisite] = true;
  }
  // Inductor refuses `native_matmul` together with `use_block_ptr`.
  if (!config["native_matmul"].is_none()) config["use_block_ptr"] = kNone;
  b.declare(std::move(config));
}

void drop_slow_settings(Program& program, const Checker& finished) {
  const auto is_simple = [](const Tensor& tensor) { return tensor.rank() <= kMostDimsToMatch; };
  if (std::ranges::all_of(finished.facts().tensors, is_simple)) return;
  for (const std::string_view setting : kMatchingSettings)
    set_config_value(program, setting, kNone);
  remove_unused(program);
}

}  // namespace gradiff
