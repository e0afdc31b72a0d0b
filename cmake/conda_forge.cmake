# For pip on a system that has no apt, and not the libraries either. Such systems often have an old compiler too, so
# both come from conda-forge. This must run before C++ is enabled.
find_program(APT_GET apt-get)
if(NOT SKBUILD OR APT_GET OR CMAKE_TOOLCHAIN_FILE)
  return()
endif()
foreach(header CLI/CLI.hpp fmt/core.h simdjson.h nlohmann/json.hpp isa-l/igzip_lib.h zstd.h sqlite3.h elfutils/libdwfl.h
               archive.h vulkan/vk_layer.h)
  unset(found)
  find_file(found ${header} NO_CACHE)
  if(NOT found)
    set(CONDA_FORGE ${PROJECT_BINARY_DIR}/conda-forge)
    message(STATUS "No ${header}, so a compiler and the libraries are taken from conda-forge")
    break()
  endif()
endforeach()
if(NOT CONDA_FORGE)
  return()
endif()

execute_process(COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/conda_forge.py ${CONDA_FORGE}
                COMMAND_ERROR_IS_FATAL ANY)
set(CMAKE_CXX_COMPILER ${CONDA_FORGE}/bin/${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu-g++)
list(PREPEND CMAKE_PREFIX_PATH ${CONDA_FORGE})
# The static one does not say what it needs.
set(ARCHIVE_ARCHIVE ${CONDA_FORGE}/lib/libarchive.so)
