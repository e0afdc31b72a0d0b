#include "import/native/chunk_reader.h"

#include <zstd.h>

#include <algorithm>
#include <utility>

#include "base/errors.h"

namespace unstall::format {

ChunkReader::ChunkReader(Input& input, Warnings& warnings)
    : input_(input), warnings_(warnings), decompressor_(ZSTD_createDCtx(), ZSTD_freeDCtx) {}

void ChunkReader::count_damage() {
  warnings_.add("damaged-chunk",
                "chunks are damaged or cut off and were skipped, first at byte " + std::to_string(input_.offset()));
}

void ChunkReader::skip_to_next_chunk() {
  input_.consume(1);
  for (std::string_view bytes; !(bytes = input_.peek(kChunkHeaderBytes)).empty();) {
    if (ChunkHeader header; decode(bytes, header)) return;
    input_.consume(std::min(bytes.find(kChunkMagic.front(), 1), bytes.size()));
  }
}

std::optional<ChunkHeader> ChunkReader::next() {
  input_.consume(std::exchange(stored_, {}).size());
  for (std::string_view bytes; !(bytes = input_.peek(kChunkHeaderBytes)).empty();) {
    // Files may be concatenated, so a file header can stand between any two chunks.
    if (bytes.starts_with(kFileMagic) && bytes.size() >= kFileHeaderBytes) {
      const std::uint64_t version = read_little_endian(bytes.substr(kFileMagic.size(), 4));
      if (version > kVersion && input_.offset() == 0) {
        throw InputError("it is in trace format " + std::to_string(version) + ", and this unstall reads up to " +
                         std::to_string(kVersion) + "; upgrade unstall");
      }
      input_.consume(kFileHeaderBytes);
      continue;
    }
    if (ChunkHeader header; decode(bytes, header)) {
      bytes = input_.peek(kChunkHeaderBytes + header.stored_bytes).substr(kChunkHeaderBytes, header.stored_bytes);
      if (bytes.size() == header.stored_bytes) {
        input_.consume(kChunkHeaderBytes);
        stored_ = bytes;
        return header;
      }
    }
    count_damage();
    skip_to_next_chunk();
  }
  return std::nullopt;
}

std::optional<std::string_view> ChunkReader::payload() {
  const unsigned long long size = ZSTD_getFrameContentSize(stored_.data(), stored_.size());
  if (size <= kMaxChunkBytes) {
    payload_.resize(size);
    if (ZSTD_decompressDCtx(decompressor_.get(), payload_.data(), size, stored_.data(), stored_.size()) == size) {
      return payload_;
    }
  }
  count_damage();
  // A chunk that was cut off claims the bytes of whatever was appended to it: look for chunks among them.
  const bool empty = std::exchange(stored_, {}).empty();
  if (ChunkHeader header; !empty && !decode(input_.peek(kChunkHeaderBytes), header)) skip_to_next_chunk();
  return std::nullopt;
}

std::size_t ChunkReader::split_columns(std::vector<Column>& columns) {
  constexpr std::size_t kMaxColumns = 1024;
  std::optional<std::string_view> bytes = payload();
  if (!bytes) return 0;
  std::uint64_t rows = 0;
  bool intact = take_varint(*bytes, rows) && rows <= kMaxChunkRows && rows <= bytes->size();
  while (intact && !bytes->empty() && columns.size() < kMaxColumns) {
    std::uint64_t size = 0;
    intact = take_varint(*bytes, size) && size <= bytes->size();
    columns.push_back({bytes->substr(0, size)});
    bytes->remove_prefix(columns.back().bytes.size());
  }
  if (!intact) count_damage();
  return intact ? rows : 0;
}

std::vector<StringRow> ChunkReader::strings() {
  std::vector<StringRow> rows;
  for (std::string_view bytes = payload().value_or(""); !bytes.empty();) {
    std::uint64_t id = 0;
    std::uint64_t size = 0;
    if (!take_varint(bytes, id) || !take_varint(bytes, size) || size > bytes.size() ||
        rows.size() > kMaxChunkBytes / 64) {
      count_damage();
      break;
    }
    rows.push_back({static_cast<StringId>(id), std::string(bytes.substr(0, size))});
    bytes.remove_prefix(size);
  }
  return rows;
}

}  // namespace unstall::format
