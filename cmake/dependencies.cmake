find_package(PkgConfig REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(simdjson REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(SQLite3 REQUIRED)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(dw REQUIRED IMPORTED_TARGET libdw)

# Static, since the recorder must bring no shared library into a program that may have another version of it.
find_library(ZSTD_ARCHIVE libzstd.a REQUIRED)

# Only NVIDIA's headers are needed, from a toolkit or from the wheels that scripts/setup unpacks.
file(GLOB wheel_roots ${PROJECT_SOURCE_DIR}/.deps/nvidia/*)
add_library(cuda_headers INTERFACE)
foreach(header cupti.h cuda.h cuda_occupancy.h crt/host_defines.h nvtx3/nvToolsExt.h)
  string(MAKE_C_IDENTIFIER "FOLDER_OF_${header}" folder)
  find_path(${folder} ${header} REQUIRED
            HINTS ${wheel_roots} ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
            PATH_SUFFIXES include extras/CUPTI/include)
  target_include_directories(cuda_headers SYSTEM INTERFACE ${${folder}})
endforeach()
