#include "base/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/errors.h"

namespace unstall {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

void write_directly(const std::string& to, const std::string& name, std::string_view contents) {
  File file(std::fopen(to.c_str(), "wbe"), std::fclose);
  if (!file || std::fwrite(contents.data(), 1, contents.size(), file.get()) != contents.size() ||
      std::fclose(file.release()) != 0)
    fail_to_write(name);
}

}  // namespace

void fail_to_write(const std::string& path) { throw UsageError("cannot write " + path + ": " + std::strerror(errno)); }

std::string read_file(const std::string& path, Bytes most) {
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw InputError(std::strerror(errno));
  std::string contents;
  if (struct stat status{}; fstat(fileno(file.get()), &status) == 0)
    contents.reserve(std::min(static_cast<Bytes>(status.st_size), most));
  std::array<char, 16'384> piece{};
  while (const std::size_t got = std::fread(piece.data(), 1, piece.size(), file.get())) {
    if (contents.append(piece.data(), got).size() > most) throw InputError("it is larger than " + bytes_text(most));
  }
  if (std::ferror(file.get()) != 0) throw InputError(std::strerror(errno));
  return contents;
}

void write_file(const std::string& path, std::string_view contents) {
  const Replacement replacement(path);
  write_directly(replacement.draft(), path, contents);
  replacement.commit();
}

void require_writable(const std::string& path) {
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    if (S_ISDIR(status.st_mode)) errno = EISDIR, fail_to_write(path);
    return;
  }
  write_directly(Replacement(path).draft(), path, "");
}

Replacement::Replacement(const std::string& path) : path_(path), draft_(path) {
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) return;
  // A link keeps pointing at the file.
  const std::unique_ptr<char, void (*)(void*)> target(realpath(path.c_str(), nullptr), std::free);
  if (target) path_ = target.get();
  draft_ = path_ + "." + std::to_string(getpid()) + ".draft";
  unlink(draft_.c_str());
}

Replacement::~Replacement() {
  if (draft_ != path_) unlink(draft_.c_str());
}

void Replacement::commit() const {
  if (draft_ != path_ && std::rename(draft_.c_str(), path_.c_str()) != 0) fail_to_write(path_);
}

}  // namespace unstall
