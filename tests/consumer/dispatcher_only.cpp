// Names no symbol of the library, like a program that only runs an exported model.
#include <ATen/core/dispatch/Dispatcher.h>

#include <iostream>

int main() {
  const bool found = c10::Dispatcher::singleton().findSchema({"thops::mode", ""}).has_value();
  std::cout << (found ? "registered" : "dropped") << '\n';
}
