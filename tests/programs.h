#pragma once

#include <string>

#include "program/text/text.h"

namespace gradiff {

inline Program program_of(const std::string& statements) {
  return parse("gradiff 1\n" + statements);
}

// The float32 region of pytorch/pytorch#179804.
inline const std::string kIsland = R"(gradiff 1
h = tensor(bf16, [4, 64], normal, seed=1, requires_grad)
w = tensor(f32, [64, 64], normal, seed=2, requires_grad)

def project(x, m) compile {
  autocast(off) {
    a = to(x, f32)
    y = linear(a, m)
  }
  return y
}

autocast(bf16) {
  out = project(h, w)
}
loss = sum(out)
backward(loss)
)";

}  // namespace gradiff
