# One library a folder. scripts/check-layers holds the rules for what may include what.
function(unstall_library folder)
  string(REPLACE / _ name unstall_${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX entry_points)
  add_library(${name} STATIC ${sources})
  unstall_unit_for_each_folder(${name})
  target_include_directories(${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/sdk/include)
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

unstall_library(base Threads::Threads)
unstall_library(trace unstall_base ${ZSTD_ARCHIVE})
unstall_library(protocol unstall_trace)
unstall_library(cuda unstall_protocol cuda_headers ${CMAKE_DL_LIBS})
include(import/targets.cmake)
unstall_library(analysis unstall_trace fmt::fmt cuda_headers)
unstall_library(machine/results unstall_trace fmt::fmt nlohmann_json::nlohmann_json)
include(output/targets.cmake)
unstall_library(runner unstall_protocol unstall_import ${DW_LIBRARY})
unstall_library(machine/probe unstall_machine_results unstall_cuda)
unstall_library(machine/doctor unstall_runner unstall_cuda)

# The private folder lies beside the program's bin. In a wheel it is not in lib, which `pip install --target` drops.
# Both are the wheel's data, so that auditwheel finds the one from the other.
if(SKBUILD)
  set(program_folder ${SKBUILD_DATA_DIR}/bin)
  set(private_folder ${SKBUILD_DATA_DIR}/libexec/unstall)
else()
  set(program_folder bin)
  set(private_folder lib/unstall)
endif()

# A library for other people's processes: it needs only the C library, and exports only its entry points.
function(unstall_injected_library folder)
  file(GLOB sources CONFIGURE_DEPENDS inject/${folder}/*entry_points.cpp)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/inject/${folder}/exports.map)
  add_library(injected_${folder} MODULE ${sources})
  target_link_libraries(injected_${folder} PRIVATE unstall_inject_${folder})
  target_link_options(injected_${folder} PRIVATE -static-libstdc++ -Wl,-z,defs -Wl,-z,nodelete
                      -Wl,--version-script=${exports})
  set_target_properties(injected_${folder} PROPERTIES OUTPUT_NAME unstall_${folder} LINK_DEPENDS ${exports})
  install(TARGETS injected_${folder} LIBRARY DESTINATION ${private_folder} COMPONENT program)
endfunction()

unstall_library(inject/common unstall_protocol ${CMAKE_DL_LIBS})
unstall_library(inject/watch unstall_inject_common)
include(inject/recorder/targets.cmake)
include(inject/shim/targets.cmake)
include(inject/vulkan/targets.cmake)
target_include_directories(unstall_machine_doctor SYSTEM PRIVATE ${VULKAN_HEADERS})

# The hook that applies remedies in Python programs.
file(GLOB_RECURSE hook_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/inject inject/python/*.py)
foreach(file ${hook_files})
  configure_file(inject/${file} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${file} COPYONLY)
endforeach()
install(DIRECTORY inject/python DESTINATION ${private_folder} COMPONENT program PATTERN __pycache__ EXCLUDE)

# With no toolkit, the wheel's CUPTI goes beside the recorder, for programs that ship none of their own.
file(GLOB wheel_cupti ${PROJECT_SOURCE_DIR}/.deps/nvidia/*/lib/libcupti.so.*)
file(COPY ${wheel_cupti} DESTINATION ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
install(FILES ${wheel_cupti} DESTINATION lib/unstall COMPONENT cupti)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(unstall ${cli_sources})
unstall_unit_for_each_folder(unstall)
# The command line is parsed once, and CLI11 takes long to optimise. GCC warns where it inlines an `operator delete`.
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(cli/main.cpp cli/huge_pages.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(unstall PRIVATE UNSTALL_VERSION="${PROJECT_VERSION}")
target_link_libraries(unstall PRIVATE unstall_output unstall_machine_doctor unstall_machine_probe CLI11::CLI11)
add_dependencies(unstall injected_recorder injected_shim injected_vulkan)

install(TARGETS unstall RUNTIME DESTINATION ${program_folder} COMPONENT program)
if(SKBUILD)
  # The old kind of run path also serves the bundled libraries' own needs, and comes before LD_LIBRARY_PATH.
  set_target_properties(unstall PROPERTIES INSTALL_RPATH $ORIGIN/../libexec/unstall)
  target_link_options(unstall PRIVATE -Wl,--disable-new-dtags)
  install(CODE "set(program [[$<TARGET_FILE:unstall>]])
                set(folder [[${private_folder}]])
                set(unpacked [[${PROJECT_BINARY_DIR}/debian]])
                set(conda_forge [[${CONDA_FORGE}]])
                include([[${PROJECT_SOURCE_DIR}/cmake/bundle.cmake]])" COMPONENT program)
endif()
