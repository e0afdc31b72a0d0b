#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "trace/format.h"

struct ZSTD_CCtx_s;

namespace unstall::format {

/// Turns the rows of one process into chunks. Add strings and frames before the rows that name them.
class ChunkWriter {
 public:
  explicit ChunkWriter(std::uint64_t writer);

  void add(const std::vector<StringRow>& strings);

  template <class Row>
  void add(const std::vector<Row>& rows) {
    for (std::size_t first = 0; first < rows.size(); first += kMaxChunkRows) {
      const std::size_t count = std::min(kMaxChunkRows, rows.size() - first);
      std::vector<Column> columns;
      for (std::size_t i = first; i < first + count; ++i) {
        Schema<Row>::columns(rows[i], [&](const auto&... fields) {
          columns.resize(sizeof...(fields));
          auto column = columns.begin();
          ((column++)->add(static_cast<std::uint64_t>(fields)), ...);
        });
      }
      add_columns(Schema<Row>::table, count, columns);
    }
  }

  void add_chunk(Table table, std::string_view payload);

  /// The chunks added since the last call.
  std::string take();

 private:
  struct Column {
    std::string bytes;
    std::uint64_t last = 0;
    void add(std::uint64_t value) {
      put_varint(bytes, zigzag(value - last));
      last = value;
    }
  };

  void add_columns(Table table, std::size_t rows, const std::vector<Column>& columns);

  std::uint64_t writer_;
  std::unique_ptr<ZSTD_CCtx_s, std::size_t (*)(ZSTD_CCtx_s*)> compressor_;
  std::string out_;
};

}  // namespace unstall::format
