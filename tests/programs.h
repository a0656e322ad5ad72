#pragma once

#include <string>

#include "program/text/text.h"

namespace gradiff {

inline Program program_of(const std::string& statements) {
  return parse("gradiff 1\n" + statements);
}

// Counts the statements whose op or construct has this name.
inline int count_statements(const Program& program, std::string_view name) {
  int count = 0;
  for_each_statement(program,
                     [&](const Statement& each) { count += op_name(each) == name ? 1 : 0; });
  return count;
}

inline bool uses(const Program& program, std::string_view name) {
  return count_statements(program, name) > 0;
}

// This program forces a float32 product inside a bfloat16 autocast, as in pytorch/pytorch#179804.
inline const std::string kFloat32Region = R"(gradiff 1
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
