#pragma once

// The parts of torch that nearly every file of the binding needs. Parsing them takes longer than
// compiling the file itself.
#include <ATen/TensorOperators.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>
#include <filesystem>
#include <map>
