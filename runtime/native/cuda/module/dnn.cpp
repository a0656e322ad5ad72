#include "runtime/native/cuda/module/dnn.h"

namespace gradiff::native::cuda {
namespace {

static_assert(kAlgorithmCounts == std::array<int, 3>{CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT,
                                                     CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT,
                                                     CUDNN_CONVOLUTION_FWD_ALGO_COUNT});

void check(cudnnStatus_t status, const char* doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  // Since cuDNN 9, a status divided by 1000 gives its category, such as "not supported".
  const bool declined = status == CUDNN_STATUS_NOT_SUPPORTED ||
                        (CUDNN_MAJOR >= 9 && status / 1000 == CUDNN_STATUS_NOT_SUPPORTED / 1000);
  if (declined) throw Unsupported("a convolution that cuDNN's algorithm declines");
  throw EnvironmentError(std::string("cuDNN failed to ") + doing + ": " +
                         cudnnGetErrorString(status));
}

cudnnDataType_t data_type(DType dtype) {
  if (is_half(dtype)) return dtype == DType::kF16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  return dtype == DType::kF64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

auto describe_tensor(const DnnTensor& tensor, DType dtype) {
  cudnnTensorDescriptor_t created = nullptr;
  check(cudnnCreateTensorDescriptor(&created), "create a tensor descriptor");
  Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> owned(created);
  check(cudnnSetTensorNdDescriptor(created, data_type(dtype), 4, tensor.sizes.data(),
                                   tensor.strides.data()),
        "describe a tensor");
  return owned;
}

auto describe_filter(const DnnTensor& weight, DType dtype, bool channels_last) {
  cudnnFilterDescriptor_t created = nullptr;
  check(cudnnCreateFilterDescriptor(&created), "create a filter descriptor");
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> owned(created);
  check(cudnnSetFilterNdDescriptor(created, data_type(dtype),
                                   channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW, 4,
                                   weight.sizes.data()),
        "describe a filter");
  return owned;
}

auto describe_convolution(const ConvolutionSpec& spec, Compute compute, DType dtype) {
  cudnnConvolutionDescriptor_t created = nullptr;
  check(cudnnCreateConvolutionDescriptor(&created), "create a convolution descriptor");
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> owned(created);
  check(cudnnSetConvolutionNdDescriptor(
            created, 2, spec.padding.data(), spec.stride.data(), spec.dilation.data(),
            CUDNN_CROSS_CORRELATION,
            compute == Compute::kFloat64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
        "describe a convolution");
  check(cudnnSetConvolutionGroupCount(created, spec.groups), "set the groups");
  // cuDNN's default math type allows TF32, and only CUDNN_FMA_MATH forbids it.
  const cudnnMathType_t wide = compute == Compute::kFloat32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
  check(cudnnSetConvolutionMathType(created, is_half(dtype) ? CUDNN_TENSOR_OP_MATH : wide),
        "set the math type");
  return owned;
}

// Runs one cuDNN convolution pass: the forward, the input's gradient or the weight's gradient. The
// template arguments are that pass's cuDNN functions. One template serves all three passes, because
// cuDNN orders their arguments alike.
template <class Performance, auto kRank, auto kWorkspace, auto kRun>
struct Pass {
  cudnnHandle_t handle;
  const Stream& stream;
  const ConvolutionPlan& plan;
  cudnnConvolutionDescriptor_t convolution;

  void operator()(auto of_first, const Buffer& first, auto of_second, const Buffer& second,
                  auto of_out, const Buffer& out) const {
    const auto algorithm = plan.algorithm
                               ? static_cast<decltype(Performance::algo)>(*plan.algorithm)
                               : first_choice(of_first, of_second, of_out);
    size_t bytes = 0;
    check(kWorkspace(handle, of_first, of_second, convolution, of_out, algorithm, &bytes),
          "size the workspace");
    if (bytes > plan.most_workspace_bytes)
      throw Unsupported("a convolution with so large a workspace");
    const std::shared_ptr<void> workspace = stream.allocate_bytes(bytes);
    check(kRun(handle, one_for(out.dtype), of_first, first.memory.get(), of_second,
               second.memory.get(), convolution, algorithm, workspace.get(), bytes,
               zero_for(out.dtype), of_out, out.memory.get()),
          "convolve");
  }

  auto first_choice(auto of_first, auto of_second, auto of_out) const {
    std::array<Performance, 16> ranked{};
    int found = 0;
    check(kRank(handle, of_first, of_second, convolution, of_out, ranked.size(), &found,
                ranked.data()),
          "rank the algorithms");
    for (const Performance& each : std::span(ranked).first(found)) {
      if (each.status == CUDNN_STATUS_SUCCESS && each.memory <= plan.most_workspace_bytes)
        return each.algo;
    }
    throw Unsupported("a convolution that cuDNN has no algorithm for");
  }
};

using Forward = Pass<cudnnConvolutionFwdAlgoPerf_t, cudnnGetConvolutionForwardAlgorithm_v7,
                     cudnnGetConvolutionForwardWorkspaceSize, cudnnConvolutionForward>;
using ToInput = Pass<cudnnConvolutionBwdDataAlgoPerf_t, cudnnGetConvolutionBackwardDataAlgorithm_v7,
                     cudnnGetConvolutionBackwardDataWorkspaceSize, cudnnConvolutionBackwardData>;
using ToWeight =
    Pass<cudnnConvolutionBwdFilterAlgoPerf_t, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
         cudnnGetConvolutionBackwardFilterWorkspaceSize, cudnnConvolutionBackwardFilter>;

}  // namespace

Dnn::Dnn(const Stream& stream) : stream_(stream) {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "start");
  handle_.reset(handle);
  check(cudnnSetStream(handle, stream.get()), "take the stream");
}

void Dnn::convolve(const ConvolutionSpec& spec, const ConvolutionPlan& plan, ConvolutionPart wanted,
                   const std::array<Buffer, 3>& tensors) const {
  const auto& [input, weight, output] = tensors;
  const auto x = describe_tensor(plan.tensors[0], input.dtype);
  const auto w = describe_filter(plan.tensors[1], input.dtype, plan.channels_last);
  const auto y = describe_tensor(plan.tensors[2], input.dtype);
  const auto convolution = describe_convolution(spec, plan.compute, input.dtype);
  switch (wanted) {
    case ConvolutionPart::kOutput:
      return Forward{handle_.get(), stream_, plan, convolution.get()}(x.get(), input, w.get(),
                                                                      weight, y.get(), output);
    case ConvolutionPart::kInput:
      return ToInput{handle_.get(), stream_, plan, convolution.get()}(w.get(), weight, y.get(),
                                                                      output, x.get(), input);
    case ConvolutionPart::kWeight:
      return ToWeight{handle_.get(), stream_, plan, convolution.get()}(x.get(), input, y.get(),
                                                                       output, w.get(), weight);
  }
}

}  // namespace gradiff::native::cuda
