// The failures that the binding turns into Python exceptions.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include "core/layout.h"  // so that messages can hold dtypes and shapes

namespace gv {

struct Error : std::runtime_error {
  enum Kind { kType, kValue, kIndex, kUnsupported, kOutOfMemory, kRuntime };
  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind(kind) {}
  Kind kind;
};

template <class... Parts>
[[noreturn]] void fail(Error::Kind kind, const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(kind, message.str());
}

// Rejects an argument's value.
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(Error::kValue, parts...);
}

}  // namespace gv
