#pragma once

// Translates the names that PyTorch's graphs and compiler use for ops into gradiff's.

#include <string>
#include <string_view>
#include <vector>

#include "program/language/op.h"

namespace gradiff {

// Lists the ops that PyTorch's compiler sees as the op of this name, the plainest first. The name
// may be written as "convolution", "aten::convolution" or "torch.ops.aten.convolution.default", and
// may also be one of `prims` or `mkldnn`. A backward op counts as its forward op. The list is empty
// if gradiff has no such op.
std::vector<const Op*> ops_for_aten_name(std::string_view name);

// Lists the declared ops that stand for a function of PyTorch, such as "torch.nn.functional.relu".
std::vector<const Op*> declared_ops_for(const std::string& callable);

}  // namespace gradiff
