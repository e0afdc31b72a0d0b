// The fields of a Protocol Buffers message, for XLA's profiles and Perfetto's traces. They rest on the varints of our
// own format, since no small library for them is packaged for all the systems that pip builds on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace unstall::protobuf {

enum class Type : std::uint8_t { number = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

/// What has another type than the schema says reads as 0 or as empty.
struct Field {
  std::uint32_t tag = 0;
  Type type = Type::number;
  std::uint64_t number = 0;
  std::string_view bytes;
};

/// Takes the first field off `message`. Where that is cut off or damaged, `message` stays as it was.
std::optional<Field> take_field(std::string_view& message);

/// Appends fields to a string. A nested message must end before its parent gets another field.
class Message {
 public:
  explicit Message(std::string& out) : out_(out) {}
  Message(Message& parent, std::uint32_t tag);
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;
  ~Message();

  void add_number(std::uint32_t tag, std::uint64_t number);
  void add_fixed64(std::uint32_t tag, std::uint64_t bits);
  void add_bytes(std::uint32_t tag, std::string_view bytes);

 private:
  void add_key(std::uint32_t tag, Type type);

  std::string& out_;
  std::optional<std::size_t> start_;  // of a nested one, where its size belongs
};

}  // namespace unstall::protobuf
