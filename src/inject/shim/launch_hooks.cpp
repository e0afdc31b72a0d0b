// Launches of kernels and graphs. They pass the barrier, and teach the policy.
#include <utility>

#include "base/hash.h"
#include "inject/shim/callers.h"
#include "inject/shim/hooks.h"
#include "inject/spill/policy/launch_sampler.h"

namespace unstall::shim {
namespace {

thread_local spill::LaunchSampler sampler;

struct KernelLaunch {
  KernelArguments::Kernel kernel;
  std::array<unsigned, 3> grid;
  std::size_t parameters_word = 0;  // in the call; `extra` follows it

  std::uint64_t signature() const {
    std::uint64_t hash = mix(0, reinterpret_cast<Word>(kernel.function));
    for (const unsigned blocks : grid) hash = mix(hash, blocks);
    return hash;
  }

  std::span<const spill::Pointer> pointers(Spilling& state) const {
    state.pointers.clear();
    if (kernel.function != nullptr) state.arguments.scan(kernel, state.store.addresses(), state.pointers);
    return state.pointers;
  }
};

struct GraphLaunch {
  CUgraphExec executable;

  std::uint64_t signature() const { return mix(1, reinterpret_cast<Word>(executable)); }

  std::span<const spill::Pointer> pointers(Spilling& state) const {
    const auto graph = state.graphs.find(executable);
    return graph == state.graphs.end() ? std::span<const spill::Pointer>() : graph->second.all();
  }
};

/// What is left to do of a launch once the manager's lock is released.
struct Prepared {
  std::shared_ptr<spill::Stopwatch> watch;
  bool moved = false;
};

Prepared prepare(Spilling& state, spill::Context context, std::uint64_t signature,
                 std::span<const spill::Pointer> pointers) {
  state.tensors.tell(state.store.addresses());
  const std::uint64_t moves_before = state.stats.moves;
  auto watch = state.watcher.before_launch(context, signature, pointers);
  return {std::move(watch), state.stats.moves != moves_before};
}

CUresult submit_launch(const Call& call, Spilling& state, spill::Context context, CUstream stream, Prepared prepared) {
  if (prepared.moved) state.store.comparer().load_if_requested(context.handle);
  return retry_with_more_vram([&] {
    const spill::Barrier::Pass pass(state.standstill.barrier());
    if (prepared.watch) prepared.watch->start(stream);
    const CUresult result = call.forward();
    if (prepared.watch) std::exchange(prepared.watch, nullptr)->stop(stream, result == CUDA_SUCCESS);
    return result;
  });
}

/// `copy` must outlive the call that this gives.
Call redirected(Call call, const KernelLaunch& work, ArgumentCopy& copy, spill::Redirect redirect) {
  std::ranges::replace(copy.words, redirect.from, redirect.to);
  call.words.at(work.parameters_word + (work.kernel.parameters == nullptr ? 1 : 0)) =
      reinterpret_cast<Word>(copy.list.data());
  return call;
}

CUresult launch_overlapped(Call& call, Spilling& state, spill::Context context, CUstream stream,
                           const KernelLaunch& work) {
  std::unique_lock lock(state.mutex);
  const std::span<const spill::Pointer> pointers = work.pointers(state);
  spill::Overlap::Kernel kernel{context, stream, work.kernel.function, {pointers.begin(), pointers.end()}};
  state.overlap.before_launch(kernel);
  ArgumentCopy copy;
  if (kernel.redirect) state.arguments.copy(work.kernel, copy);
  std::optional<CUresult> result;
  Prepared prepared;
  if (kernel.needs_trial) {
    const auto launch_once = [&](std::optional<spill::Redirect> redirect) {
      return redirect ? redirected(call, work, copy, *redirect).forward() : call.forward();
    };
    result = state.overlap.try_out(kernel, {context, stream, copy.words, launch_once});
  } else {
    prepared = prepare(state, context, work.signature(), kernel.pointers);
    state.overlap.observe(kernel, state.watcher.uses());
  }
  lock.unlock();
  if (!result) {
    const bool redirects = kernel.redirect && !kernel.needs_trial;
    result = submit_launch(redirects ? redirected(call, work, copy, *kernel.redirect) : call, state, context, stream,
                           std::move(prepared));
  }
  lock.lock();
  state.overlap.after_launch(kernel);
  return *result;
}

template <class Work>
[[gnu::noinline]] CUresult launch_watched(Call& call, Spilling& state, spill::Context context, CUstream stream,
                                          const Work& work) {
  const Uncancellable uncancellable;
  if constexpr (std::is_same_v<Work, KernelLaunch>) {
    if (settings().overlap) return launch_overlapped(call, state, context, stream, work);
  }
  std::unique_lock lock(state.mutex);
  Prepared prepared = prepare(state, context, work.signature(), work.pointers(state));
  lock.unlock();
  const CUresult result = submit_launch(call, state, context, stream, std::move(prepared));
  if (settings().overlap) {
    lock.lock();
    state.overlap.interrupt();
  }
  return result;
}

/// Between two launches a framework runs enough code to push this out of the CPU's caches, so it costs by the lines and
/// pages that it spans. Hence a launch that is not watched calls nothing else of ours, and lies with the hot code.
CUresult launch(Call& call, CUstream stream, auto describe) {
  Spilling* state = spilling();
  if (state == nullptr) return call.forward();
  const spill::Context context = state->contexts.current();
  last_launch = {stream};
  if (context.handle != nullptr && (state->store.any_outside() || sampler.takes([] { return read_clock(); })))
      [[unlikely]]
    return launch_watched(call, *state, context, stream, describe());
  return forward_through_barrier(call, *state);
}

template <bool HasExtra>
[[gnu::hot, gnu::flatten]] CUresult launch_listed(Call& call) {
  return launch(call, call.stream(8), [&] {
    return KernelLaunch{
        {call.argument<CUfunction>(0), call.argument<void**>(9), HasExtra ? call.argument<void**>(10) : nullptr},
        {call.argument<unsigned>(1), call.argument<unsigned>(2), call.argument<unsigned>(3)},
        9};
  });
}

[[gnu::hot, gnu::flatten]] CUresult launch_configured(Call& call) {
  const auto* config = call.argument<const CUlaunchConfig*>(0);
  if (config == nullptr) return pass_barrier(call);
  return launch(call, call.named(config->hStream), [&] {
    return KernelLaunch{{call.argument<CUfunction>(1), call.argument<void**>(2), call.argument<void**>(3)},
                        {config->gridDimX, config->gridDimY, config->gridDimZ},
                        2};
  });
}

CUresult launch_graph(Call& call) {
  return launch(call, call.stream(1), [&] { return GraphLaunch{call.argument<CUgraphExec>(0)}; });
}

}  // namespace

Handler launch_hook(std::string_view name) {
  return find_in({{"cuLaunchKernel", launch_listed<true>},
                  {"cuLaunchCooperativeKernel", launch_listed<false>},
                  {"cuLaunchKernelEx", launch_configured},
                  {"cuGraphLaunch", launch_graph},
                  {"cuLaunch", submit_unseen},
                  {"cuLaunchGrid", submit_unseen},
                  {"cuLaunchGridAsync", submit_unseen},
                  {"cuLaunchCooperativeKernelMultiDevice", submit_unseen}},
                 name);
}

}  // namespace unstall::shim
