#include "generators/triton.h"

#include <algorithm>

#include "generators/moves.h"
#include "program/ir/edit.h"

namespace gradiff {
namespace {

// A setting, and one that it needs in order to have any effect.
constexpr std::array<std::pair<std::string_view, std::string_view>, 2> kPrerequisites{{
    {"use_tensor_descriptor", "assume_aligned_inputs"},
    {"tile_reductions", "prefer_nd_tiling"},
}};

// Under these, Inductor matches each index with SymPy, in time that is exponential in its dims.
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

// Each row is changed by a statistic of its own.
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

// Neighbours are combined, as in rotary embeddings and when 4-bit values are packed.
void combine_neighbours(Builder& b, const Ref& tensor) {
  const auto count = b.rng().pick<int64_t>({2, 2, 2, 4});
  const Ref lanes = grouped(b, tensor, count);
  Ref result = b.apply("select", {lanes, -1, 0});
  for (int64_t lane = 1; lane < count; ++lane) {
    const Ref next = b.apply("select", {lanes, -1, lane});
    result = b.apply(b.rng().pick({"add", "sub", "mul"}), {result, next});
  }
}

void add_packed_rows(Builder& b) { combine_neighbours(b, new_normalized_rows(b)); }

// A norm, and then a scale for each small group of a row, as in block quantization.
void add_group_scales(Builder& b) {
  const Ref groups = grouped(b, new_normalized_rows(b), b.rng().pick<int64_t>({8, 16, 16, 32}));
  const Ref source = b.rng().chance(0.4) ? b.apply("abs", {groups}) : groups;
  reduced(b, source, -1, true);
  const Ref scales = grow_pointwise(b, b.rng().chance(0.4) ? 1 : 0);
  if (b.rng().chance(0.25)) return;
  const Ref scaled = b.apply(b.rng().pick({"mul", "sub"}), {groups, scales});
  if (b.rng().chance(0.4)) combine_neighbours(b, scaled);
}

// One tensor is reduced along its rows and along its columns, as in a norm's backward.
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

// Kernels that share nothing, which Inductor can launch as one.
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

const Fusion* draw_fusion(Builder& b) {
  static constexpr std::array<Fusion, 6> kFusions{{
      {add_packed_rows, ""},
      {add_group_scales, ""},
      {add_group_scales, "persistent_reductions"},
      {add_crossed_reductions, "mix_order_reduction_non_strict_mode"},
      {add_normalized_product, "native_matmul"},
      {add_independent_kernels, "combo_kernels"},
  }};
  const Selection& selection = *b.profile().selection;
  if (!selection.for_triton || !b.rng().chance(0.2 * selection.weight(Feature::kBlocks)))
    return nullptr;
  return &kFusions.at(b.rng().below(kFusions.size()));
}

void add_triton_settings(Builder& b, const Fusion* fusion, Statement& config) {
  const double weight = b.profile().selection->weight(Feature::kConfig);
  const auto draw = [&](size_t index) {
    config.args[index] = config.op->params[index].domain.draw(b);
  };
  if (fusion != nullptr && !fusion->setting.empty() && weight > 0)
    draw(config.op->index_of(fusion->setting));
  const size_t first = config.op->index_of("block_sizes");
  for (int count = b.rng().chance(0.5 * weight) ? b.rng().pick({1, 2, 3}) : 0; count > 0; --count)
    draw(first + b.rng().below(config.args.size() - first));
  for (const auto& [setting, prerequisite] : kPrerequisites) {
    if (!config[setting].is_none()) config[prerequisite] = true;
  }
  // Inductor refuses these together.
  if (!config["native_matmul"].is_none()) config["use_block_ptr"] = kNone;
}

void drop_slow_settings(Program& program, const Checker& finished) {
  const auto is_simple = [](const Tensor& tensor) { return tensor.rank() <= kMostDimsToMatch; };
  if (std::ranges::all_of(finished.facts().tensors, is_simple)) return;
  for (Statement& config : program.declarations) {
    if (!config.is("config")) continue;
    for (const std::string_view setting : kMatchingSettings) config[setting] = kNone;
  }
  remove_unused(program);
}

}  // namespace gradiff
