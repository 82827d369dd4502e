#pragma once

// torch's functorch headers, which batching rules need, include nlohmann/json, but torch does not
// ship it. They use it only in inline functions that thops never calls, so declarations suffice.
#include <string>

namespace nlohmann {

struct json {
  json();
  template <class T>
  explicit json(const T& value);
  static json parse(const std::string& text);
  std::string dump() const;
  template <class T>
  T get() const;
};

}  // namespace nlohmann
