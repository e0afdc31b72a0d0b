#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "inject/common/event_log.h"
#include "inject/common/module_names.h"

namespace unstall::recorder {

/// Reads the stacks of CPython 3.10 to 3.14 straight from its memory. It never takes the interpreter's lock and
/// changes nothing, so it cannot deadlock. Each running torch.nn.Module adds a frame that bears its name.
class PythonStacks {
 public:
  /// Such as "3.9.18". Empty where the process holds no interpreter.
  static std::string loaded_version();

  /// Null where the process holds no interpreter of a known layout.
  static std::unique_ptr<PythonStacks> attach(EventLog& log);

  /// The calling thread's PyThreadState, or 0.
  std::uintptr_t this_thread() const;

  /// For the calling thread alone: its frames stand still while it is in native code.
  FrameId own_stack(std::uintptr_t thread_state);

  /// For any thread. It may be running, so every read is checked. A torn stack gives 0, or lacks its outer frames.
  FrameId sampled_stack(std::uintptr_t thread_state);

 private:
  struct Position;
  PythonStacks(EventLog& log, const python::Layout& layout) : log_(log), layout_(layout), modules_(log, layout) {}

  template <class Reader>
  FrameId stack(std::uintptr_t thread_state);
  /// Fills `positions`, innermost first, and gives their number.
  template <class Reader>
  std::size_t walk(std::uintptr_t thread_state, std::span<Position> positions) const;
  template <class Reader>
  void name_modules(std::span<Position> positions);
  template <class Reader>
  FrameId name_frame(FrameId parent, const Position& position);

  EventLog& log_;
  const python::Layout& layout_;
  ModuleNames modules_;
  void* (*get_thread_state_)() = nullptr;
  int (*is_initialized_)() = nullptr;
  std::uintptr_t code_type_ = 0;
  std::atomic<std::uintptr_t> module_call_code_ = 0;  // of Module.__call__, once it has been met
};

}  // namespace unstall::recorder
