#include "inject/shim/kernel_arguments.h"

#include <algorithm>
#include <cstring>

namespace unstall::shim {
namespace {

/// The driver's limit on a kernel's arguments, rounded up.
constexpr std::size_t kMostArgumentBytes = 32'768;

void scan_block(const void* block, std::size_t bytes, std::uint32_t& slot, const spill::AddressMap& addresses,
                std::vector<spill::Pointer>& pointers) {
  for (std::size_t offset = 0; offset + sizeof(spill::Address) <= bytes; offset += sizeof(spill::Address), ++slot) {
    spill::Address word = 0;
    std::memcpy(&word, static_cast<const char*>(block) + offset, sizeof word);
    if (addresses.may_hold(word)) pointers.push_back({slot, word});
  }
}

/// cuBLAS passes one block of bytes this way.
std::span<const char> block_in(void** extra) {
  const char* block = nullptr;
  const std::size_t* bytes = nullptr;
  for (void** option = extra; option != nullptr && *option != CU_LAUNCH_PARAM_END; option += 2) {
    if (*option == CU_LAUNCH_PARAM_BUFFER_POINTER) block = static_cast<const char*>(option[1]);
    if (*option == CU_LAUNCH_PARAM_BUFFER_SIZE) bytes = static_cast<const std::size_t*>(option[1]);
  }
  return block != nullptr && bytes != nullptr ? std::span(block, std::min(*bytes, kMostArgumentBytes))
                                              : std::span<const char>();
}

std::size_t words_for(std::size_t bytes) { return round_up(bytes, sizeof(spill::Address)) / sizeof(spill::Address); }

}  // namespace

const std::vector<std::uint32_t>& KernelArguments::sizes_of(CUfunction function) {
  const auto [entry, is_new] = sizes_.try_emplace(function);
  std::vector<std::uint32_t>& sizes = entry->second;
  if (!is_new) return sizes;
  // A launch takes either kind of handle, and each query refuses the other kind.
  std::size_t offset = 0;
  std::size_t size = 0;
  while (cuda_.cuFuncGetParamInfo(function, sizes.size(), &offset, &size) == CUDA_SUCCESS)
    sizes.push_back(static_cast<std::uint32_t>(size));
  if (!sizes.empty()) return sizes;
  while (cuda_.cuKernelGetParamInfo(reinterpret_cast<CUkernel>(function), sizes.size(), &offset, &size) == CUDA_SUCCESS)
    sizes.push_back(static_cast<std::uint32_t>(size));
  return sizes;
}

void KernelArguments::scan(const Kernel& kernel, const spill::AddressMap& addresses,
                           std::vector<spill::Pointer>& pointers) {
  std::uint32_t slot = 0;
  if (kernel.parameters != nullptr) {
    void** parameter = kernel.parameters;
    for (const std::uint32_t size : sizes_of(kernel.function)) {
      if (*parameter != nullptr) scan_block(*parameter, size, slot, addresses, pointers);
      ++parameter;
    }
    return;
  }
  const std::span<const char> block = block_in(kernel.extra);
  scan_block(block.data(), block.size(), slot, addresses, pointers);
}

void KernelArguments::copy(const Kernel& kernel, ArgumentCopy& copy) {
  if (kernel.parameters == nullptr) {
    const std::span<const char> block = block_in(kernel.extra);
    copy.words.resize(words_for(block.size()));
    std::memcpy(copy.words.data(), block.data(), block.size());
    for (void** option = kernel.extra; *option != CU_LAUNCH_PARAM_END; option += 2)
      copy.list.insert(copy.list.end(),
                       {*option, *option == CU_LAUNCH_PARAM_BUFFER_POINTER ? copy.words.data() : option[1]});
    copy.list.push_back(CU_LAUNCH_PARAM_END);
    return;
  }
  const std::vector<std::uint32_t>& sizes = sizes_of(kernel.function);
  for (const std::uint32_t size : sizes) copy.words.resize(copy.words.size() + words_for(size));
  spill::Address* place = copy.words.data();
  for (std::size_t i = 0; i < sizes.size(); place += words_for(sizes[i++])) {
    if (kernel.parameters[i] != nullptr) std::memcpy(place, kernel.parameters[i], sizes[i]);
    copy.list.push_back(place);
  }
}

}  // namespace unstall::shim
