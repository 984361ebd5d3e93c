#pragma once

#include <dlfcn.h>

#include <string>

#include "engine/base/error.h"

namespace cobatch::kernel {

// A shared library. It is never unloaded, since its threads may outlive any owner.
class Library {
 public:
  explicit Library(const std::string& name)
      : name_(name), handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw InputError("cannot load the library: {}", dlerror());
  }

  // Null if neither the library nor one that it needs has the symbol.
  template <class Signature>
  Signature* find(const std::string& symbol) const {
    return reinterpret_cast<Signature*>(dlsym(handle_, symbol.c_str()));
  }

  template <class Signature>
  Signature* require(const std::string& symbol) const {
    auto* found = find<Signature>(symbol);
    if (found == nullptr) throw InputError("{}: the symbol {} is missing", name_, symbol);
    return found;
  }

 private:
  std::string name_;
  void* handle_;
};

}  // namespace cobatch::kernel
