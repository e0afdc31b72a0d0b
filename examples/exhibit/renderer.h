#pragma once

#include <array>

/// Headless OpenGL. It draws a moving camera feed, and then a wall that shows the feed under two overlays.
class Renderer {
 public:
  static constexpr int kSide = 512;
  static constexpr unsigned kTexture2D = 0x0de1;

  /// The context is current on the calling thread from then on.
  Renderer();

  /// Gives another thread a context that shares the textures, or takes it away.
  void set_worker_context(bool current) const;

  void draw_feed(int frame) const;

  /// Waits for the GPU, as showing the frame would.
  void draw_wall() const;

  /// The feed, and the two overlays.
  const std::array<unsigned, 3>& textures() const { return textures_; }

 private:
  void* display_ = nullptr;
  void* worker_context_ = nullptr;
  std::array<unsigned, 3> textures_{};
  std::array<unsigned, 2> targets_{};  // the feed's and the wall's
  unsigned feed_program_ = 0;
  unsigned wall_program_ = 0;
};
