#pragma once

// These live in the kernel library, so that a binding which is built later reports them too.
namespace thops {

const char* version_of_build();

// The CUDA compiler and the GPU architectures, or why the build has no CUDA kernels.
const char* cuda_of_build();

}  // namespace thops
