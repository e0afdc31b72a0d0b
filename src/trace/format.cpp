#include "trace/format.h"

namespace unstall::format {
namespace {

void put_little_endian(std::string& out, std::uint64_t value, unsigned bytes) {
  for (unsigned i = 0; i < bytes; ++i) out += static_cast<char>(value >> (8 * i));
}

std::uint32_t fnv1a(std::string_view bytes) {
  std::uint32_t hash = 2166136261U;
  for (const char c : bytes) hash = (hash ^ static_cast<unsigned char>(c)) * 16777619U;
  return hash;
}

}  // namespace

std::uint64_t read_little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = bytes.size(); i-- > 0;) value = value << 8U | static_cast<unsigned char>(bytes[i]);
  return value;
}

std::string file_header() {
  std::string out(kFileMagic);
  put_little_endian(out, kVersion, 4);
  return out;
}

std::string encode(const ChunkHeader& header) {
  std::string out(kChunkMagic);
  put_little_endian(out, static_cast<std::uint32_t>(header.table), 4);
  put_little_endian(out, header.stored_bytes, 4);
  put_little_endian(out, header.writer, 8);
  put_little_endian(out, fnv1a(out), 4);
  return out;
}

bool decode(std::string_view bytes, ChunkHeader& header) {
  if (bytes.size() < kChunkHeaderBytes || !bytes.starts_with(kChunkMagic)) return false;
  header.table = static_cast<Table>(read_little_endian(bytes.substr(4, 4)));
  header.stored_bytes = static_cast<std::uint32_t>(read_little_endian(bytes.substr(8, 4)));
  header.writer = read_little_endian(bytes.substr(12, 8));
  return read_little_endian(bytes.substr(20, 4)) == fnv1a(bytes.substr(0, 20)) && header.stored_bytes <= kMaxChunkBytes;
}

void put_varint(std::string& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7U) out += static_cast<char>(value | 0x80U);
  out += static_cast<char>(value);
}

}  // namespace unstall::format
