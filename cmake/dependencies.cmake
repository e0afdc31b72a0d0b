macro(unstall_find_libraries)
  foreach(package CLI11 fmt simdjson nlohmann_json SQLite3)
    find_package(${package} ${ARGN})
  endforeach()
  find_path(ISAL_HEADERS isa-l/igzip_lib.h ${ARGN})
  find_library(ISAL_LIBRARY isal ${ARGN})
  find_path(DW_HEADERS elfutils/libdwfl.h ${ARGN})
  find_library(DW_LIBRARY dw ${ARGN})
  find_path(VULKAN_HEADERS vulkan/vk_layer.h ${ARGN})
  find_path(ZSTD_HEADERS zstd.h ${ARGN})
  # Static, since the recorder must bring no shared library into a program that may have another version of it.
  find_library(ZSTD_ARCHIVE libzstd.a ${ARGN})
  # Static, since the shared one needs libxml2 and ICU, which would add 34 MB to the wheel.
  find_path(ARCHIVE_HEADERS archive.h ${ARGN})
  find_library(ARCHIVE_ARCHIVE libarchive.a ${ARGN})
  if(NOT CONDA_FORGE)
    foreach(name lzma bz2 z nettle)
      find_library(ARCHIVE_NEEDS_${name} ${name} ${ARGN})
    endforeach()
  endif()
endmacro()

# pip cannot install system packages, so for it those that are missing are unpacked into the build folder.
if(SKBUILD AND APT_GET)
  unstall_find_libraries()
  if(NOT (CLI11_FOUND AND fmt_FOUND AND simdjson_FOUND AND nlohmann_json_FOUND AND SQLite3_FOUND AND ISAL_LIBRARY
          AND DW_LIBRARY AND VULKAN_HEADERS AND ZSTD_ARCHIVE AND ARCHIVE_ARCHIVE AND ARCHIVE_NEEDS_lzma
          AND ARCHIVE_NEEDS_bz2 AND ARCHIVE_NEEDS_z AND ARCHIVE_NEEDS_nettle))
    execute_process(COMMAND bash ${PROJECT_SOURCE_DIR}/scripts/libraries ${PROJECT_BINARY_DIR}/debian
                    COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND CMAKE_PREFIX_PATH ${PROJECT_BINARY_DIR}/debian/usr)
  endif()
endif()
unstall_find_libraries(REQUIRED)
include_directories(SYSTEM ${ISAL_HEADERS} ${DW_HEADERS} ${ZSTD_HEADERS})
# Newer versions of fmt leave `format` out of core.h without this. In older ones, core.h compiles faster.
add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)
# Before glibc 2.34 these are libraries of their own.
link_libraries(Threads::Threads ${CMAKE_DL_LIBS} rt)
add_library(libarchive INTERFACE)
target_include_directories(libarchive SYSTEM INTERFACE ${ARCHIVE_HEADERS})
target_link_libraries(libarchive INTERFACE ${ARCHIVE_ARCHIVE} ${ZSTD_ARCHIVE} ${ARCHIVE_NEEDS_lzma} ${ARCHIVE_NEEDS_bz2}
                      ${ARCHIVE_NEEDS_z} ${ARCHIVE_NEEDS_nettle})

# Only NVIDIA's headers are needed, of CUDA 13 or later: from the wheels that scripts/setup or pip unpack, or a toolkit.
file(GLOB roots ${PROJECT_SOURCE_DIR}/.deps/nvidia/*)
foreach(toolkit $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda)
  if(EXISTS ${toolkit}/include/cuda.h)
    file(STRINGS ${toolkit}/include/cuda.h recent REGEX "define CUDA_VERSION 1[3-9]")
    if(recent)
      list(APPEND roots ${toolkit})
    endif()
  endif()
endforeach()
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /nvidia/cu13 OUTPUT_VARIABLE pip_roots)
add_library(cuda_headers INTERFACE)
foreach(header cupti.h cuda.h cuda_occupancy.h crt/host_defines.h nvtx3/nvToolsExt.h)
  string(MAKE_C_IDENTIFIER "FOLDER_OF_${header}" folder)
  find_path(${folder} ${header} REQUIRED HINTS ${roots} ${pip_roots} PATH_SUFFIXES include extras/CUPTI/include)
  target_include_directories(cuda_headers SYSTEM INTERFACE ${${folder}})
endforeach()
