#include "trace/protobuf.h"

#include "trace/format.h"

namespace unstall::protobuf {

std::optional<Field> take_field(std::string_view& message) {
  std::string_view rest = message;
  std::uint64_t key = 0;
  if (!format::take_varint(rest, key) || key >> 3U == 0 || key > UINT32_MAX) return std::nullopt;
  Field field{static_cast<std::uint32_t>(key >> 3U), static_cast<Type>(key & 7U)};
  std::uint64_t size = field.type == Type::fixed64 ? 8 : field.type == Type::fixed32 ? 4 : 0;
  const bool is_whole = field.type == Type::number  ? format::take_varint(rest, field.number)
                        : field.type == Type::bytes ? format::take_varint(rest, size)
                                                    : size != 0;
  if (!is_whole || size > rest.size()) return std::nullopt;
  if (field.type == Type::bytes) field.bytes = rest.substr(0, size);
  message = rest.substr(size);
  return field;
}

Message::Message(Message& parent, std::uint32_t tag) : out_(parent.out_) {
  add_key(tag, Type::bytes);
  start_ = out_.size();
}

Message::~Message() {
  if (!start_) return;
  std::string size;
  format::put_varint(size, out_.size() - *start_);
  out_.insert(*start_, size);
}

void Message::add_key(std::uint32_t tag, Type type) {
  format::put_varint(out_, tag << 3U | static_cast<unsigned>(type));
}

void Message::add_number(std::uint32_t tag, std::uint64_t number) {
  add_key(tag, Type::number);
  format::put_varint(out_, number);
}

void Message::add_fixed64(std::uint32_t tag, std::uint64_t bits) {
  add_key(tag, Type::fixed64);
  for (unsigned shift = 0; shift < 64; shift += 8) out_ += static_cast<char>(bits >> shift);
}

void Message::add_bytes(std::uint32_t tag, std::string_view bytes) {
  add_key(tag, Type::bytes);
  format::put_varint(out_, bytes.size());
  out_ += bytes;
}

}  // namespace unstall::protobuf
