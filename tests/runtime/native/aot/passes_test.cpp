#include "runtime/native/aot/passes.h"
#include "runtime/native/aot/partition.h"

#include <gtest/gtest.h>

#include "runtime/native/core/functional.h"

namespace gradiff::native {
namespace {

class Passes : public testing::Test {
 protected:
  Var input(const Dims& shape) { return tape.add({tracer.input({DType::kF32, shape}), true}); }

  Graph optimized(Var result, const CompilerOptions& options = {}) {
    Graph graph = tracer.finish({result.impl().value});
    optimize(graph, options);
    return without_dead_code(graph);
  }

  Tracer tracer;
  Tape tape{tracer, Device::kCpu};
  Var x = input({4, 4});
};

TEST_F(Passes, DropDeadCodeAndMergeCommonSubexpressions) {
  map<scalar::Exp>(x);
  const Var left = map<scalar::Sin>(x);
  EXPECT_EQ(optimized(left * map<scalar::Sin>(x)).nodes.size(), 3);
}

TEST_F(Passes, ElideACastThereAndBack) {
  EXPECT_EQ(optimized(cast(cast(x, DType::kBF16), DType::kF32)).nodes.size(), 1);
}

TEST_F(Passes, KeepARoundingCastWhenAsked) {
  EXPECT_EQ(
      optimized(cast(cast(x, DType::kBF16), DType::kF32), {.elide_casts = false}).nodes.size(), 3);
}

TEST_F(Passes, FuseABiasIntoItsProduct) {
  const Var bias = input({4});
  const Graph graph = optimized(matmul(x, x) + bias);
  ASSERT_EQ(graph.nodes.size(), 3);
  EXPECT_EQ(graph.nodes[2].operands.size(), 3);
}

TEST_F(Passes, SaveOrRecomputeAsThePolicySays) {
  const Var y = map<scalar::Sin>(map<scalar::Cos>(x));
  const RawTensor tangent = tracer.input(*y.impl().value);
  const RawTensor gradient = tape.run(tape.plan({&y, 1}, {}), {&tangent, 1}, {tracer, {}}).at(0);
  const Graph joint = tracer.finish({y.impl().value, gradient});
  const Partition saving = partition(joint, 1, 1, {});
  const Partition recomputing =
      partition(joint, 1, 1, {.recompute = CompilerOptions::Recompute::kAll});
  EXPECT_EQ(saving.forward.outputs.size(), 3);
  EXPECT_EQ(recomputing.forward.outputs.size(), 2);
  EXPECT_EQ(recomputing.backward.nodes.size(), saving.backward.nodes.size());
}

}  // namespace
}  // namespace gradiff::native
