# One library a folder. Each may use only those named after it here, so data flows one way.
function(unstall_library folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX entry_points)
  add_library(unstall_${folder} STATIC ${sources})
  target_include_directories(unstall_${folder} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(unstall_${folder} PUBLIC ${ARGN})
endfunction()

unstall_library(base Threads::Threads)
unstall_library(trace unstall_base ${ZSTD_ARCHIVE})
unstall_library(import unstall_trace fmt::fmt simdjson::simdjson SQLite::SQLite3 PkgConfig::isal)
unstall_library(model unstall_trace fmt::fmt cuda_headers)
unstall_library(findings unstall_model)
unstall_library(render unstall_findings nlohmann_json::nlohmann_json)
unstall_library(symbols unstall_import PkgConfig::dw)
unstall_library(driver unstall_trace cuda_headers ${CMAKE_DL_LIBS})
unstall_library(recorder unstall_driver)
unstall_library(vram unstall_driver)
unstall_library(prewarm unstall_driver)
unstall_library(shim unstall_vram unstall_prewarm)
unstall_library(launch unstall_symbols unstall_recorder unstall_shim)

# A library for other people's processes: it needs only the C library, and exports only its entry points.
function(unstall_injected_library folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*entry_points.cpp)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/exports.map)
  add_library(injected_${folder} MODULE ${sources})
  target_link_libraries(injected_${folder} PRIVATE unstall_${folder})
  target_link_options(injected_${folder} PRIVATE -static-libstdc++ -Wl,-z,defs -Wl,-z,nodelete
                      -Wl,--version-script=${exports})
  set_target_properties(injected_${folder} PROPERTIES OUTPUT_NAME unstall_${folder} LINK_DEPENDS ${exports})
  install(TARGETS injected_${folder} LIBRARY DESTINATION lib/unstall)
endfunction()

unstall_injected_library(recorder)
unstall_injected_library(shim)
set_source_files_properties(shim/dlsym_entry_points.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

# With no toolkit, the wheel's CUPTI goes beside the recorder, for programs that ship none of their own.
file(GLOB wheel_cupti ${PROJECT_SOURCE_DIR}/.deps/nvidia/*/lib/libcupti.so.*)
file(COPY ${wheel_cupti} DESTINATION ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
install(FILES ${wheel_cupti} DESTINATION lib/unstall)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(unstall ${cli_sources})
target_compile_definitions(unstall PRIVATE UNSTALL_VERSION="${PROJECT_VERSION}")
target_link_libraries(unstall PRIVATE unstall_render unstall_launch CLI11::CLI11)
add_dependencies(unstall injected_recorder injected_shim)

install(TARGETS unstall RUNTIME DESTINATION bin)
