#include "inject/spill/overlap.h"

#include <algorithm>
#include <utility>

#include "base/say.h"

namespace unstall::spill {
namespace {

// All chosen, not measured.
constexpr Bytes kBudgetOverBuffer = 8;
constexpr int kMostTrials = 8;  // of one kernel
constexpr int kMostSpoiltUses = 2;
constexpr Tick kTurnsPerReview = 2;    // also the turns after which a plan that is not used ends
constexpr Tick kTurnsOfGoodPlan = 32;  // a plan that ends sooner doubles the pause before the next
constexpr Tick kLongestPauseInTurns = 1024;

}  // namespace

Overlap::Lane Overlap::lane_of(const Kernel& kernel) {
  return {kernel.context.handle, kernel.stream == CU_STREAM_LEGACY ? nullptr : kernel.stream,
          kernel.stream == CU_STREAM_PER_THREAD ? pthread_self() : 0};
}

void Overlap::start(const Kernel& kernel) {
  device_ = kernel.context.device;
  Policy& policy = *store_.policy(device_);
  store_.comparer().request(kernel.context.handle);
  const Bytes room = policy.room() + policy.snapshot_space();
  const auto plan = planner_.plan(std::max(policy.outside_in_use(), room) - room, policy.budget() / kBudgetOverBuffer);
  if (!plan || !standstill_.is_possible() || contexts_.span_several_devices()) return;
  std::vector<Prefetcher::Allocation> allocations;
  Moves moves;
  for (const PrefetchPlanner::Use& use : plan->uses) {
    const Heap::Block* block = heap_.find(use.address);
    if (block == nullptr || block->address != use.address || block->capacity != use.bytes) return planner_.forget();
    const std::span<const ChunkId> chunks = heap_.chunks_of(*block);
    if (std::ranges::any_of(chunks, [&](ChunkId id) { return policy.is_pinned(id); })) return planner_.forget();
    allocations.push_back({use.address, use.bytes, {chunks.begin(), chunks.end()}});
    std::ranges::copy_if(chunks, std::back_inserter(moves.out),
                         [&](ChunkId id) { return store_[id].vram.has_value(); });
  }
  const driver::OwnWork own;
  store_.give_up_snapshots(device_);
  store_.move(device_, moves);
  store_.make_way(device_, PrefetchPlanner::kBuffers * plan->buffer_bytes);
  in_force_ = true;
  buffer_bytes_ = plan->buffer_bytes;
  turn_ = plan->turn;
  started_at_ = last_redirect_ = now_;
  review_at_ = now_ + kTurnsPerReview * turn_;
  // Work on other streams may have been launched before the loop was watched.
  if (!prefetcher_.open(kernel.context, std::move(allocations), buffer_bytes_) || !standstill_.run([] {}))
    return end_plan();
  for (const Prefetcher::Allocation& allocation : prefetcher_.allocations()) {
    for (const ChunkId id : allocation.chunks) policy.set_prefetched(id, true);
  }
}

void Overlap::end_plan() {
  planner_.forget();
  if (!std::exchange(in_force_, false)) return;
  for (const Prefetcher::Allocation& allocation : prefetcher_.allocations()) {
    for (const ChunkId id : allocation.chunks) store_.policy(device_)->set_prefetched(id, false);
  }
  const bool was_good = now_ - started_at_ >= kTurnsOfGoodPlan * turn_;
  turns_of_pause_ = was_good ? 0 : std::min(2 * turns_of_pause_ + 1, kLongestPauseInTurns);
  resume_at_ = now_ + turns_of_pause_ * turn_;
}

void Overlap::close_ended_plan() {
  if (!in_force_ && prefetcher_.is_open() && !prefetcher_.is_lent()) standstill_.run([&] { prefetcher_.close(); });
}

/// A plan ends once it is not used, frees too little VRAM for the rest of the program, or frees far more than that.
void Overlap::review_plan() {
  const Policy& policy = *store_.policy(device_);
  const Bytes others = policy.outside_in_use();
  review_at_ = now_ + kTurnsPerReview * turn_;
  if (now_ - last_redirect_ > kTurnsPerReview * turn_ || others > policy.room() + buffer_bytes_ / 2 ||
      policy.room() > others + PrefetchPlanner::kBuffers * buffer_bytes_) {
    end_plan();
  }
}

void Overlap::exclude(Address address) {
  excluded_.insert(heap_.find(address)->serial);
  end_plan();
}

/// False where this is no use that could be redirected, such as a stale pointer in a library's arguments.
bool Overlap::redirect(Kernel& kernel, Address from, std::size_t index) {
  const Prefetcher::Allocation& allocation = prefetcher_.allocations()[index];
  const Known& known = known_[kernel.function];
  std::vector<std::uint32_t> slots;
  bool has_other_address = false;
  for (const Pointer& pointer : kernel.pointers) {
    if (pointer.address == from) slots.push_back(pointer.slot);
    has_other_address |= pointer.address != from && pointer.address - allocation.address <= allocation.bytes;
  }
  const bool is_verified = known.verified.contains(slots);
  if (!is_verified && !known.reread_slots.contains(slots.front())) return false;
  const auto has_moved = [&](ChunkId id) { return !store_.policy(device_)->is_prefetched(id); };
  // Other launches name it in every turn, if only by a stale pointer, so that it is copied three or four times a use.
  const bool is_spoilt = allocation.spoilt_uses >= kMostSpoiltUses;
  // A kernel may compare two addresses in one allocation, as with the start and the end of an array.
  if (has_other_address || is_spoilt || known.refused || std::ranges::any_of(allocation.chunks, has_moved)) {
    exclude(from);
    return true;
  }
  const Prefetcher::Loan loan = prefetcher_.lend(index, kernel.stream);
  if (loan.failure == Prefetcher::Failure::changed_unnoticed) {
    say("under --overlap, a kernel has written prefetched memory through an address that is not among its arguments. "
        "Earlier results may be wrong; run the program without --overlap");
  }
  if (loan.failure != Prefetcher::Failure::none) {
    loan.failure == Prefetcher::Failure::driver ? end_plan() : exclude(from);
    return true;
  }
  kernel.redirect = {from, loan.view + (from - allocation.address)};
  kernel.redirected_slots = std::move(slots);
  kernel.needs_trial = !is_verified;
  std::erase_if(kernel.pointers, [&](const Pointer& pointer) { return pointer.address == from; });
  last_redirect_ = now_;
  return true;
}

void Overlap::before_launch(Kernel& kernel) {
  ++now_;
  if (in_force_ && (lane_of(kernel) != lane_ || !standstill_.is_possible() || prefetcher_.is_lent())) end_plan();
  if (in_force_ && now_ >= review_at_) review_plan();
  if (in_force_) {
    const driver::OwnWork own;
    for (std::size_t i = 0; i < kernel.pointers.size(); ++i) {
      const Address address = kernel.pointers[i].address;
      const std::optional<std::size_t> index = prefetcher_.index_of(address);
      if (index && redirect(kernel, address, *index)) break;
    }
    if (in_force_) prefetcher_.before_launch(kernel.function, kernel.stream);
  }
  close_ended_plan();
}

void Overlap::observe(const Kernel& kernel, std::span<const SlotUse> uses) {
  if (std::exchange(lane_, lane_of(kernel)) != lane_) planner_.forget();
  bool staged = false;
  for (const SlotUse& use : uses) {
    const auto pointer = std::ranges::find(kernel.pointers, use.slot, &Pointer::slot);
    const Heap::Block* block = use.rereads && pointer != kernel.pointers.end() ? heap_.find(pointer->address) : nullptr;
    if (block == nullptr || !heap_.fills_its_chunks(*block)) continue;
    Known& known = known_[kernel.function];
    known.reread_slots.insert(use.slot);
    planner_.note({block->address, block->capacity, now_, !known.refused && !excluded_.contains(block->serial)});
    staged = use.stage;
  }
  if (staged && !prefetcher_.is_open() && now_ >= resume_at_) start(kernel);
}

void Overlap::refuse(CUfunction function, const char* objection) {
  known_[function].refused = true;
  end_plan();
  if (!std::exchange(said_refusal_, true))
    say(std::string("--overlap leaves a kernel's arguments alone, since ") + objection);
}

std::optional<CUresult> Overlap::try_out(const Kernel& kernel, const RedirectTrial::Subject& subject) {
  const driver::OwnWork own;
  const Nanos started = read_clock();
  const RedirectTrial::Verdict verdict =
      RedirectTrial(cuda_, store_, heap_, standstill_, subject).run(*kernel.redirect);
  stats_.trial_ns += static_cast<std::uint64_t>(read_clock() - started);
  Known& known = known_[kernel.function];
  if (verdict.objection == nullptr) known.verified.insert(kernel.redirected_slots);
  if (verdict.is_final || ++known.trials == kMostTrials)
    refuse(kernel.function, verdict.objection != nullptr ? verdict.objection : "their layout keeps changing");
  return verdict.launched;
}

void Overlap::after_launch(const Kernel& kernel) {
  if (lane_of(kernel) != lane_) end_plan();
  for (const Pointer& pointer : kernel.pointers) {
    if (const std::optional<std::size_t> index = prefetcher_.index_of(pointer.address)) prefetcher_.drop_copy(*index);
  }
  if (!kernel.redirect) return;
  if (!kernel.needs_trial) ++stats_.redirected;
  prefetcher_.take_back();
  const driver::OwnWork own;
  if (in_force_ && standstill_.is_possible()) prefetcher_.fill_ahead(kernel.stream);
}

bool Overlap::touch(Address address) {
  const bool is_prefetched = prefetcher_.index_of(address).has_value();
  if (is_prefetched) end_plan();
  return is_prefetched;
}

void Overlap::interrupt() { end_plan(); }

void Overlap::before_waiting_to_free(Address address) {
  touch(address);
  // No other thread may plan with it during the wait.
  planner_.forget();
}

void Overlap::forget(CUcontext context) {
  end_plan();
  prefetcher_.forget(context);
}

void Overlap::forget_code() {
  end_plan();
  known_.clear();
}

}  // namespace unstall::spill
