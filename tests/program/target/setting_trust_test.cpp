#include "program/target/setting_trust.h"

#include <gtest/gtest.h>

#include "support/error.h"

namespace gradiff {
namespace {

TEST(SettingInAFile, MayBeASwitchANumberOrAKnownChoice) {
  for (const char* text :
       {"epilogue_fusion=False", "cpp.simdlen=256", "functorch.activation_memory_budget=0.3",
        "dynamo.recompile_limit=None", "functorch.backward_pass_autocast=off", "cpp_wrapper=True",
        "max_autotune_gemm_backends=ATEN,CPP", "triton.slow_path_cudagraph_asserts=True",
        "fx_graph_remote_cache=False", "native.plant=all"}) {
    EXPECT_EQ(read_setting(text, "a file"), read_config_argument(text));
  }
}

TEST(SettingInAFile, MayNotChooseAProgramAPathOrCode) {
  for (const char* text : {"cpp.cxx=clang++",        "cpp.cxx=1",
                           "cuda.cuda_cxx=nvcc",     "cpp.march=native",
                           "rocm.rocm_home=a",       "cutlass.cutlass_dir=a",
                           "worker_log_path=a",      "dynamo.debug_dir_root=a",
                           "dynamo.log_file_name=a", "post_grad_custom_post_pass=a",
                           "add_pre_grad_passes=a",  "aot_inductor.compile_wrapper_opt_level=O1",
                           "trace.enabled=True",     "fx_graph_remote_cache=True",
                           "a_later_setting=word",   "memory_pool=a b",
                           "sys.executable=None",    "torch.Tensor.add=None",
                           "_config=None",           "torch.os.config.a=1"}) {
    EXPECT_THROW(read_setting(text, "a file"), InputError) << text;
    EXPECT_NO_THROW(read_config_argument(text)) << text;
  }
}

TEST(SettingInAFile, IsNeverPython) {
  const std::string name = "torch._inductor.config.memory_pool";
  for (const char* value : {"print(1)", "1\nprint(1)", "'a'; print('a')", "e1", "[]", "", "'"})
    EXPECT_FALSE(is_plain_data({name, value})) << value;
  for (const std::string& other : {name + " = 1\nx", "x = 1 #" + name, std::string("native.a\nb")})
    EXPECT_FALSE(is_plain_data({other, "1"})) << other;
}

}  // namespace
}  // namespace gradiff
