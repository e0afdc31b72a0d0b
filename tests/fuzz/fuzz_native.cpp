#include "import/native/chunk_reader.h"
#include "read_and_report.h"
#include "trace/chunk_writer.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return read_and_report(as_text(data, size));
}

/// Checksums would stop nearly every mutation at the door, so most change one chunk's contents and pack it again.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  using namespace unstall;
  std::vector<std::pair<format::Table, std::string>> chunks;
  Warnings ignored;
  Input input(memory_source(as_text(data, size).substr(std::min(size, format::kFileHeaderBytes))));
  format::ChunkReader reader(input, ignored);
  while (const auto header =
             seed % 8 == 0 || input.peek(16).starts_with(format::kFileMagic) ? std::nullopt : reader.next()) {
    if (const auto payload = reader.payload()) chunks.emplace_back(header->table, *payload);
  }
  if (chunks.empty()) return LLVMFuzzerMutate(data, size, max_size);
  std::string& chosen = chunks[seed / 8 % chunks.size()].second;
  const std::size_t length = chosen.size();
  chosen.resize(length + 1);
  chosen.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(chosen.data()), length, chosen.size()));
  format::ChunkWriter writer(1);
  for (const auto& [table, payload] : chunks) writer.add_chunk(table, payload);
  return (format::file_header() + writer.take()).copy(reinterpret_cast<char*>(data), max_size);
}
