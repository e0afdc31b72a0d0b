// An exhibit at 90 Hz: an intro, then scenes that run one or both of two networks on the camera feed.
//   exhibit naive|delayed|warmed [FRAMES]
// Naive loads everything in the first frame that needs it, delayed a second later, and warmed during the intro.
#include <unstall/unstall.h>

#include <algorithm>
#include <iostream>
#include <thread>

#include "network.h"
#include "renderer.h"

namespace {

using Clock = unstall::FrameMonitor::Clock;
using Milliseconds = unstall::FrameMonitor::Milliseconds;

constexpr Milliseconds kBudget{1000.0 / 90};
constexpr int kSecond = 90;  // in frames
constexpr int kScene = 100;

const std::array<Network::Design, 2> kDesigns = {
    {{"segmenter", 3, {32, 64, 64, 128, 128, 64, 64, 32}}, {"styliser", 5, {16, 48, 48, 48, 48, 16}}}};

std::filesystem::path model_path(const Network::Design& design) { return std::string(design.name) + ".weights"; }

/// The time of a frame's work. The rest of its budget is slept away.
Milliseconds run_frame(unstall::FrameMonitor& monitor, const std::function<void()>& work) {
  const Clock::time_point start = Clock::now();
  work();
  const Milliseconds time = Clock::now() - start;
  monitor.add(start);
  std::this_thread::sleep_until(start + kBudget);
  return time;
}

std::size_t free_vram() {
  std::size_t free = 0;
  std::size_t total = 0;
  UNSTALL_CHECK(cudaMemGetInfo(&free, &total));
  return free;
}

class Exhibit {
 public:
  Exhibit() : device_(unstall::device_of_gl_context()) {
    for (const Network::Design& design : kDesigns) {
      Network::write_random_weights(model_path(design), design);
      keys_.emplace_back(device_, model_path(design),
                         std::vector<std::int64_t>{1, Renderer::kSide, Renderer::kSide, 4});
    }
  }

  unstall::Stages stages() {
    unstall::Stages stages;
    stages.context(device_);
    for (std::size_t i = 0; i < kDesigns.size(); ++i) {
      stages.engine(
          kDesigns[i].name, keys_[i],
          [&design = kDesigns[i]](unstall::Pacer& pacer) {
            return std::make_unique<Network>(model_path(design), design, Renderer::kSide, [&] { pacer.next_frame(); });
          },
          [](Network& network, unstall::Pacer& pacer) { network.dummy_run([&] { pacer.next_frame(); }); });
    }
    return stages.add("interop", [this](unstall::Pacer& pacer) {
      renderer_.set_worker_context(true);
      for (const unsigned texture : renderer_.textures()) {
        pacer.next_frame();
        shared_.push_back(unstall::Registered::gl_image(texture, Renderer::kTexture2D));
      }
      renderer_.set_worker_context(false);
    });
  }

  /// The first mapping on a thread has costs of its own, so the intro's last frame pays them.
  void touch_textures() const {
    UNSTALL_CHECK(cudaSetDevice(device_));
    for (const unstall::Registered& texture : shared_) (void)unstall::Mapped(texture).array();
  }

  /// Scenes take turns: both networks, the first, both, the second.
  void enter_scene(int scene) const {
    for (int i = 0; i < 2; ++i) (scene % 4 == 3 - 2 * i ? unstall::pause_engine : unstall::resume_engine)(keys_[i]);
  }

  void draw(int frame, bool with_networks) const {
    const unstall::GateHold hold;
    renderer_.draw_feed(frame);
    for (std::size_t i = 0; with_networks && i < keys_.size(); ++i) {
      const unstall::Found<Network> network = unstall::find_engine<Network>(keys_[i]);
      if (!network) continue;
      const unstall::Mapped feed(shared_[0], network->stream());
      const unstall::Mapped overlay(shared_[i + 1], network->stream());
      network->run(reinterpret_cast<cudaArray_t>(feed.array()), reinterpret_cast<cudaArray_t>(overlay.array()));
    }
    renderer_.draw_wall();
  }

 private:
  Renderer renderer_;
  int device_;
  std::vector<unstall::EngineKey> keys_;
  std::vector<unstall::Registered> shared_;
};

void play_intro(Exhibit& exhibit, bool warms, unstall::FrameMonitor& monitor) {
  unstall::WarmUp warm_up(warms ? exhibit.stages() : unstall::Stages());
  bool ready = false;
  std::string shown;
  for (int frame = 0; frame < 2 * kSecond || !ready; ++frame) {
    run_frame(monitor, [&] {
      exhibit.draw(frame, false);
      ready = warm_up.frame_ended();
    });
    if (const std::string text = warm_up.progress().text; warms && text != shown) std::cerr << (shown = text) << '\n';
  }
  if (warms) run_frame(monitor, [&] { exhibit.touch_textures(); });
}

void play(const std::string& mode, int frames) {
  Exhibit exhibit;
  unstall::FrameMonitor intro(kBudget);
  play_intro(exhibit, mode == "warmed", intro);
  unstall::FrameMonitor show(kBudget);
  const int first = mode == "delayed" ? kSecond : 0;
  std::vector<double> times;  // of the frames that run both networks
  std::size_t free_at_start = 0;
  for (int frame = 0; frame < frames; ++frame) {
    const Milliseconds time = run_frame(show, [&] {
      if (frame == first && mode != "warmed") unstall::WarmUp(exhibit.stages()).wait(), exhibit.touch_textures();
      if (frame >= first && frame % kScene == 0) exhibit.enter_scene(frame / kScene);
      exhibit.draw(frame, frame >= first);
    });
    if (frame >= first && frame / kScene % 2 == 0) times.push_back(time.count());
    if (frame == first) free_at_start = free_vram();
  }
  const double first_ms = times.front();
  std::sort(times.begin(), times.end());
  const unstall::EngineCounters counters = unstall::engine_counters();
  std::cerr << "Intro: " << intro.summary().text << "\nShow: " << show.summary().text << '\n';
  std::cout << R"({"first_ms": )" << first_ms << R"(, "steady_ms": )" << times[times.size() / 2] << R"(, "worst_ms": )"
            << show.summary().worst.count() << R"(, "intro_worst_ms": )" << intro.summary().worst.count()
            << R"(, "vram_growth_bytes": )" << static_cast<std::int64_t>(free_at_start - free_vram())
            << R"(, "builds": )" << counters.builds << R"(, "misses": )" << counters.misses << "}\n";
}

}  // namespace

int main(int count, char** words) try {
  unstall::request_lazy_loading();
  const std::string mode = count > 1 ? words[1] : "";
  const int frames = count > 2 ? std::stoi(words[2]) : 51 * kScene;
  if ((mode != "naive" && mode != "delayed" && mode != "warmed") || frames < kScene)
    throw std::invalid_argument("usage: exhibit naive|delayed|warmed [FRAMES, at least 100]");
  play(mode, frames);
} catch (const std::exception& error) {
  std::cerr << "exhibit: " << error.what() << '\n';
  return 1;
}
