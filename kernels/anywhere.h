/* Marks the arithmetic that the plain C kernels and the GPU's both compile, so that it is written
 * once. A header that uses these keeps to what C and C++ have in common. */
#pragma once

#ifdef __CUDACC__
#define ANYWHERE static __device__ __forceinline__
#define ANYWHERE_TABLE static __device__ const
#else
#define ANYWHERE static inline
#define ANYWHERE_TABLE static const
#endif
