#include "trace/protobuf.h"

#include <gtest/gtest.h>

namespace unstall::protobuf {
namespace {

using namespace std::string_view_literals;

// From the examples of Protocol Buffers' guide to its encoding, and a fixed64.
constexpr std::string_view kEncoded = "\x08\x96\x01\x12\x07testing\x1a\x03\x08\x96\x01\x21\x02\x01\0\0\0\0\0\0"sv;

TEST(Protobuf, WritesTheDocumentedEncoding) {
  std::string bytes;
  Message message(bytes);
  message.add_number(1, 150);
  message.add_bytes(2, "testing");
  Message(message, 3).add_number(1, 150);
  message.add_fixed64(4, 258);
  EXPECT_EQ(bytes, kEncoded);
}

TEST(Protobuf, ReadsIt) {
  std::string_view rest = kEncoded;
  const auto next = [&] { return take_field(rest).value_or(Field{}); };
  EXPECT_EQ(next().number, 150);
  EXPECT_EQ(next().bytes, "testing");
  EXPECT_EQ(next().bytes, "\x08\x96\x01");
  EXPECT_EQ(next().tag, 4);
  EXPECT_EQ(rest, "");
}

TEST(Protobuf, LeavesADamagedFieldInPlace) {
  for (const std::string_view damaged : {"\x08\x96"sv, "\x12\x07test"sv, "\x21\x02"sv, "\x0b\x01"sv, "\0\x01"sv}) {
    std::string_view rest = damaged;
    EXPECT_FALSE(take_field(rest));
    EXPECT_EQ(rest, damaged);
  }
}

}  // namespace
}  // namespace unstall::protobuf
