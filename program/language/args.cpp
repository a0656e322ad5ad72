#include "program/language/args.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "support/containers.h"

namespace gradiff {

void require(bool condition, std::string_view expected) {
  if (!condition) throw RuleError(fmt::format("expected {}", expected));
}

int wrap_dim(int64_t dim, int rank) {
  const int count = std::max(rank, 1);
  if (dim < -count || dim >= count) {
    throw RuleError(fmt::format("expected a dim from {} to {}, not {}", -count, count - 1, dim));
  }
  return static_cast<int>(dim < 0 ? dim + count : dim);
}

const Args::Argument& Args::operator[](std::string_view param) const {
  return arguments_.at(op_->index_of(param));
}

const std::vector<Tensor>& Args::tensors(std::string_view param) const {
  return (*this)[param].tensors;
}

DType Args::dtype_or(std::string_view param, DType otherwise) const {
  return has(param) ? find_dtype(word(param)).value() : otherwise;
}

std::vector<int64_t> Args::integers(std::string_view param) const {
  return map_to_vector((*this)[param].value.items(),
                       [](const Value& item) { return item.as<int64_t>(); });
}

std::vector<int64_t> Args::integers(std::string_view param, int count) const {
  std::vector<int64_t> values = integers(param);
  if (values.size() == 1) values.assign(count, int64_t{values[0]});
  if (std::ssize(values) != count) {
    throw RuleError(fmt::format("expected {} integers for {}", count, param));
  }
  return values;
}

int Args::dim(std::string_view param) const { return wrap_dim(integer(param), x().rank()); }

std::vector<int> Args::dims(std::string_view param) const {
  std::vector<int> dims;
  for (const int64_t dim : integers(param)) {
    const int wrapped = wrap_dim(dim, x().rank());
    require(!contains(dims, wrapped), "each dim at most once");
    dims.push_back(wrapped);
  }
  if (dims.empty()) {
    dims.resize(x().rank());
    std::iota(dims.begin(), dims.end(), 0);
  }
  return dims;
}

void Args::avoid(bool hazard, std::string_view what) const {
  if (hazard && strictness_ == Strictness::kStrict)
    throw RuleError(fmt::format("avoided {}", what));
}

}  // namespace gradiff
