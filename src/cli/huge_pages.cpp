// Tables of millions of rows spend a third of a report's time in page faults, unless they get huge pages.
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <new>

#ifndef __SANITIZE_ADDRESS__

void* operator new(std::size_t bytes) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20U;
  void* memory = std::malloc(bytes == 0 ? 1 : bytes);
  if (memory == nullptr) throw std::bad_alloc();
  if (bytes >= 4 * kHugePage) {
    const std::size_t skipped = kHugePage - reinterpret_cast<std::uintptr_t>(memory) % kHugePage;
    madvise(static_cast<char*>(memory) + skipped, (bytes - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

#endif
