#pragma once

#include <unordered_map>
#include <vector>

#include "cuda/cuda_api.h"
#include "inject/spill/policy/address_map.h"

namespace unstall::shim {

/// A launch's arguments in memory of our own, where they can be changed.
class ArgumentCopy {
 public:
  ArgumentCopy() = default;
  ArgumentCopy(const ArgumentCopy&) = delete;
  ArgumentCopy& operator=(const ArgumentCopy&) = delete;

  /// Each parameter starts on a word.
  std::vector<spill::Address> words;

  /// What to pass in place of the launch's `parameters`, or else of its `extra`.
  std::vector<void*> list;
};

/// Finds the words in a kernel's arguments that may be addresses. Not thread-safe.
class KernelArguments {
 public:
  explicit KernelArguments(const driver::Cuda& cuda) : cuda_(cuda) {}

  struct Kernel {
    CUfunction function = nullptr;  // or a CUkernel
    void** parameters = nullptr;
    void** extra = nullptr;
  };

  /// Appends to `pointers`. A slot is the word's place in the arguments.
  void scan(const Kernel& kernel, const spill::AddressMap& addresses, std::vector<spill::Pointer>& pointers);

  void copy(const Kernel& kernel, ArgumentCopy& copy);

  void forget_layouts() { sizes_.clear(); }

 private:
  const std::vector<std::uint32_t>& sizes_of(CUfunction function);

  const driver::Cuda& cuda_;
  std::unordered_map<CUfunction, std::vector<std::uint32_t>> sizes_;
};

}  // namespace unstall::shim
