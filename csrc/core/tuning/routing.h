#pragma once

#include <initializer_list>
#include <type_traits>

// A router lists its strategies by name and lets route() choose. So a test or a benchmark can see
// which one a call took, and can force another.
namespace thops {

// Refers to a function that runs a strategy. One that returns a bool may decline with false, if it
// has done nothing.
class Attempt {
 public:
  template <class Function>
  Attempt(const Function& function)
      : function_(&function), call_([](const void* erased) {
          const auto& run = *static_cast<const Function*>(erased);
          if constexpr (std::is_void_v<decltype(run())>) {
            run();
            return true;
          } else {
            return run();
          }
        }) {}

  bool operator()() const { return call_(function_); }

 private:
  const void* function_;
  bool (*call_)(const void*);
};

// CUDA files must name the type and every member. In a template, nvcc 12.0 garbles a list without a
// type, and it drops the initializers after one that is left out.
struct Strategy {
  const char* name;  // device/entry point/method
  bool fits = true;  // whether it can solve the problem at all
  bool pays = true;  // whether it is then faster than the strategies after it
  Attempt run;
};

// Runs the first strategy that fits, pays and does not decline. Returns its name, or null if there
// was none.
const char* route(std::initializer_list<Strategy> strategies);

}  // namespace thops
