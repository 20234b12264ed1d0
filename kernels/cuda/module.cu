/* All of the kernels, as the one module that the daemon loads. */
#include "kernels/cuda/adjust.cu"
#include "kernels/cuda/convert.cu"
#include "kernels/cuda/decode.cu"
#include "kernels/cuda/finish.cu"
#include "kernels/cuda/render.cu"
#include "kernels/cuda/weigh.cu"
