#pragma once

#include <string>
#include <string_view>

#include "import/source.h"
#include "trace/trace.h"

namespace unstall {

constexpr std::string_view kSqliteMagic = "SQLite format 3";
constexpr std::string_view kNsysReportMagic = "NVIDIA Tegra Profiler Report";

/// Each adds the processes of a Nsight Systems trace to `trace`, or throws InputError.
void read_nsys_sqlite(const std::string& path, Trace& trace, std::atomic<std::uint64_t>* progress = nullptr);

/// For an export that is compressed or comes through a pipe: it goes through a temporary file.
void read_nsys_sqlite(Input& input, Trace& trace);

/// A .nsys-rep is a closed format, which only `nsys export` reads.
void read_nsys_report(const std::string& path, Trace& trace);

}  // namespace unstall
