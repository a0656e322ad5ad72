#include "program/language/aten_names.h"

#include <map>

#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

// Maps ATen's names to the ops that lead to them, where those have other names. A name with an
// overload, such as "max.dim", is looked up before the bare name.
const std::map<std::string, std::string_view>& aliases() {
  static const std::map<std::string, std::string_view> all{
      {"addmm_activation", "addmm"},
      {"alias", "detach"},
      {"batch_norm_legit", "batch_norm instance_norm"},
      {"batch_norm_legit_functional", "batch_norm instance_norm"},
      {"batch_norm_legit_no_training", "batch_norm"},
      {"cdist_forward", "cdist"},
      {"clamp.Tensor", "clamp_between"},
      {"clamp_max", "clamp"},
      {"clamp_min", "clamp"},
      {"concat", "cat"},
      {"constant_pad_nd", "pad"},
      {"convert_element_type", "to"},
      {"convolution", "conv2d conv1d conv3d conv_transpose2d conv_transpose1d conv_transpose3d"},
      {"convolution_pointwise", "conv2d"},
      {"convolution_transpose_pointwise", "conv_transpose2d"},
      {"copy", "copy_"},
      {"div.Scalar_mode", "div_rounded"},
      {"div.Tensor_mode", "div_rounded"},
      {"embedding_dense", "embedding"},
      {"expand_as", "expand"},
      {"fill", "fill_"},
      {"floor_divide", "div_rounded"},
      {"fused_rms_norm", "rms_norm"},
      {"grid_sampler_2d", "grid_sample"},
      {"index_put_", "index_assign"},
      {"iota", "arange"},
      {"linalg_vecdot", "vecdot"},
      {"linalg_vector_norm", "vector_norm"},
      {"linear_pointwise", "linear"},
      {"log_sigmoid", "logsigmoid"},
      {"log_sigmoid_forward", "logsigmoid"},
      {"low_memory_max_pool_with_offsets", "max_pool2d max_pool3d"},
      {"max", "max max_along"},
      {"max.dim", "max_along"},
      {"max_pool2d_with_indices", "max_pool2d max_pool1d"},
      {"max_pool3d_with_indices", "max_pool3d"},
      {"min", "min min_along"},
      {"min.dim", "min_along"},
      {"mkl_linear", "linear"},
      {"multilabel_margin_loss_forward", "multilabel_margin_loss"},
      {"nll_loss2d_forward", "nll_loss cross_entropy"},
      {"nll_loss_forward", "nll_loss cross_entropy"},
      {"norm", "vector_norm"},
      {"pow", "pow power"},
      {"prelu_kernel", "prelu"},
      {"reflection_pad1d", "reflect_pad1d"},
      {"reflection_pad2d", "reflect_pad2d"},
      {"reflection_pad3d", "reflect_pad3d"},
      {"replication_pad1d", "replicate_pad1d"},
      {"replication_pad2d", "replicate_pad2d"},
      {"replication_pad3d", "replicate_pad3d"},
      {"rev", "flip"},
      {"scaled_dot_product_cudnn_attention", "scaled_dot_product_attention"},
      {"scaled_dot_product_efficient_attention", "scaled_dot_product_attention"},
      {"scaled_dot_product_flash_attention", "scaled_dot_product_attention"},
      {"scaled_dot_product_flash_attention_for_cpu", "scaled_dot_product_attention"},
      {"scatter.value", "scatter_fill"},
      {"sgn", "sign"},
      {"split_with_sizes", "split"},
      {"to_copy", "to"},
      {"trilinear", "bilinear"},
      {"true_divide", "div"},
      {"unsafe_index", "index"},
      {"unsafe_index_put", "index_put"},
      {"unsafe_view", "view"},
      {"upsample_bicubic2d", "interpolate"},
      {"upsample_bilinear2d", "interpolate"},
      {"upsample_linear1d", "interpolate"},
      {"upsample_nearest1d", "interpolate"},
      {"upsample_nearest2d", "interpolate"},
      {"upsample_nearest3d", "interpolate"},
      {"upsample_trilinear3d", "interpolate"},
      {"zero", "zero_"},
  };
  return all;
}

std::string_view without_prefixes(std::string_view name,
                                  std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return name;
}

}  // namespace

std::vector<const Op*> ops_for_aten_name(std::string_view name) {
  const std::string dotted = replace_all(std::string(name), "::", ".");
  const std::string with_overload = replace_all(
      replace_all(std::string(without_prefixes(dotted, {"torch.", "ops.", "aten.", "prims.",
                                                        "mkldnn.", "mkl.", "_", "native_"})),
                  "_backward_data", ""),
      "_backward", "");
  const std::string bare = with_overload.substr(0, with_overload.find('.'));
  for (const std::string& key : {with_overload, bare}) {
    if (const auto alias = aliases().find(key); alias != aliases().end()) {
      return map_to_vector(split(alias->second, ' '),
                           [](const std::string& op) { return &op_named(op); });
    }
  }
  const Op* op = find_op(bare);
  if (op == nullptr || op->form != Form::kTensorOp) return {};
  return {op};
}

std::vector<const Op*> declared_ops_for(const std::string& callable) {
  const std::vector<const Op*> ops =
      ops_for_aten_name(without_prefixes(callable, {"torch.nn.functional.", "torch.Tensor."}));
  return ops.empty() ? filter(all_ops(), [&](const Op* op) { return op->python == callable; })
                     : ops;
}

}  // namespace gradiff
