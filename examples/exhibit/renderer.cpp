#include "renderer.h"

#define GL_GLEXT_PROTOTYPES
#define EGL_NO_X11
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glcorearb.h>

#include <stdexcept>
#include <string>

namespace {

constexpr int kWallWidth = 1920;
constexpr int kWallHeight = 1080;

constexpr const char* kWholeScreen = R"(#version 450
out vec2 place;
void main() { place = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2; gl_Position = vec4(place * 2 - 1, 0, 1); })";

constexpr const char* kFeed = R"(#version 450
layout(location = 0) uniform float time;
in vec2 place;
out vec4 colour;
void main() { colour = 0.5 + 0.5 * sin(vec4(20, 31, 47, 5) * distance(place, 0.5 + 0.3 * sin(time * vec2(1, 1.3)))); })";

constexpr const char* kWall = R"(#version 450
layout(binding = 0) uniform sampler2D layers[3];
in vec2 place;
out vec4 colour;
void main() { colour = 0.6 * texture(layers[0], place) + 0.2 * (texture(layers[1], place) + texture(layers[2], place)); })";

void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(std::string("OpenGL: cannot ") + what);
}

/// The first device that has a display. With NVIDIA's driver installed, its cards come first.
EGLDisplay open_display() {
  const auto list = reinterpret_cast<PFNEGLQUERYDEVICESEXTPROC>(eglGetProcAddress("eglQueryDevicesEXT"));
  std::array<EGLDeviceEXT, 32> devices{};
  EGLint count = 0;
  if (list != nullptr) list(devices.size(), devices.data(), &count);
  for (int i = 0; i < count; ++i) {
    EGLDisplay display = eglGetPlatformDisplay(EGL_PLATFORM_DEVICE_EXT, devices.at(i), nullptr);
    if (eglInitialize(display, nullptr, nullptr) == EGL_TRUE) return display;
  }
  throw std::runtime_error("OpenGL: there is no EGL device");
}

EGLContext make_context(EGLDisplay display, EGLContext shared) {
  constexpr std::array kVersion = {EGL_CONTEXT_MAJOR_VERSION, 4, EGL_CONTEXT_MINOR_VERSION, 5, EGL_NONE};
  EGLContext context = eglCreateContext(display, EGL_NO_CONFIG_KHR, shared, kVersion.data());
  require(context != EGL_NO_CONTEXT, "make a context");
  return context;
}

GLuint make_program(const char* fragment_source) {
  const GLuint program = glCreateProgram();
  for (const auto& [kind, source] :
       {std::pair(GL_VERTEX_SHADER, kWholeScreen), {GL_FRAGMENT_SHADER, fragment_source}}) {
    const GLuint shader = glCreateShader(kind);
    glShaderSource(shader, 1, &source, nullptr);
    glCompileShader(shader);
    glAttachShader(program, shader);
  }
  GLint linked = 0;
  glLinkProgram(program);
  glGetProgramiv(program, GL_LINK_STATUS, &linked);
  require(linked != 0, "build a shader");
  return program;
}

GLuint make_texture(int width, int height) {
  GLuint texture = 0;
  glCreateTextures(GL_TEXTURE_2D, 1, &texture);
  glTextureStorage2D(texture, 1, GL_RGBA16F, width, height);
  glClearTexImage(texture, 0, GL_RGBA, GL_FLOAT, nullptr);
  return texture;
}

void begin_pass(GLuint target, int width, int height, GLuint program) {
  glBindFramebuffer(GL_FRAMEBUFFER, target);
  glViewport(0, 0, width, height);
  glUseProgram(program);
}

}  // namespace

Renderer::Renderer() : display_(open_display()) {
  eglBindAPI(EGL_OPENGL_API);
  EGLContext context = make_context(display_, EGL_NO_CONTEXT);
  worker_context_ = make_context(display_, context);
  require(eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, context) == EGL_TRUE, "use the context");
  for (GLuint& texture : textures_) texture = make_texture(kSide, kSide);
  glCreateFramebuffers(2, targets_.data());
  glNamedFramebufferTexture(targets_[0], GL_COLOR_ATTACHMENT0, textures_[0], 0);
  glNamedFramebufferTexture(targets_[1], GL_COLOR_ATTACHMENT0, make_texture(kWallWidth, kWallHeight), 0);
  GLuint vertices = 0;
  glCreateVertexArrays(1, &vertices);
  glBindVertexArray(vertices);
  glBindTextures(0, 3, textures_.data());
  feed_program_ = make_program(kFeed);
  wall_program_ = make_program(kWall);
  draw_feed(0);
  draw_wall();
}

void Renderer::set_worker_context(bool current) const {
  eglBindAPI(EGL_OPENGL_API);
  require(
      eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, current ? worker_context_ : EGL_NO_CONTEXT) == EGL_TRUE,
      "use the worker's context");
}

void Renderer::draw_feed(int frame) const {
  begin_pass(targets_[0], kSide, kSide, feed_program_);
  glUniform1f(0, static_cast<float>(frame) / 90);
  glDrawArrays(GL_TRIANGLES, 0, 3);
}

void Renderer::draw_wall() const {
  begin_pass(targets_[1], kWallWidth, kWallHeight, wall_program_);
  glDrawArrays(GL_TRIANGLES, 0, 3);
  glFinish();
  require(glGetError() == GL_NO_ERROR, "draw");
}
