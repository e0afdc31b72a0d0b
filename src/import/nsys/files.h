#pragma once

#include <string>
#include <string_view>

#include "import/source.h"
#include "trace/trace.h"

namespace unstall {

constexpr std::string_view kSqliteMagic = "SQLite format 3";
constexpr std::string_view kNsysReportMagic = "NVIDIA Tegra Profiler Report";
constexpr std::string_view kNsysStreamMagic = "U3w[END]NVIDIA";

/// Each adds the processes of a Nsight Systems trace to `trace`, or throws InputError. The forms that take an Input
/// are for a trace that is compressed or comes through a pipe, and go through a temporary file.
void read_nsys_sqlite(const std::string& path, Trace& trace, std::atomic<std::uint64_t>* progress = nullptr);
void read_nsys_sqlite(Input& input, Trace& trace);

/// A .nsys-rep is a closed format, which only `nsys export` reads.
void read_nsys_report(const std::string& path, Trace& trace);
void read_nsys_report(Input& input, Trace& trace);

/// For a .qdstrm, which is what nsys leaves where it lacks its importer.
[[noreturn]] void refuse_nsys_stream();

}  // namespace unstall
