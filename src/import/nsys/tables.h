#pragma once

#include "import/nsys/database.h"
#include "trace/trace.h"

namespace unstall {

/// Adds one process for each that used the GPU or NVTX. The tables that hold the environment are never read.
/// Throws InputError where the database is no Nsight Systems export.
void read_nsys_tables(Database& database, Trace& trace);

}  // namespace unstall
