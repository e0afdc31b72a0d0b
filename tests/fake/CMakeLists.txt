# A driver and a CUPTI under their real names, so that the real recorder and shim run with no GPU.
set(CMAKE_CXX_VISIBILITY_PRESET default)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake)
include_directories(${PROJECT_SOURCE_DIR}/src)

file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.cpp)
add_library(fake_driver SHARED ${driver_sources})
target_link_libraries(fake_driver PUBLIC cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(fake_driver PRIVATE -Wl,-Bsymbolic)
set_target_properties(fake_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake/driver)

add_library(fake_cupti SHARED cupti.cpp cupti_counters.cpp cupti_stalls.cpp)
target_link_libraries(fake_cupti PRIVATE fake_driver)
set_target_properties(fake_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION 13
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake/cupti)

foreach(name nccl c10_cuda xla_cuda_plugin)
  add_library(${name} MODULE library.cpp)
  target_link_libraries(${name} PRIVATE fake_driver)
endforeach()

foreach(name linked looking_up constructing)
  add_library(${name} MODULE plug_in.cpp)
  target_compile_definitions(${name} PRIVATE PLUG_IN_${name})
  target_link_libraries(${name} PRIVATE fake_driver)
endforeach()

# Every hooked symbol and a few of a later CUDA, in front of the fake driver.
add_library(fake_table SHARED table_driver.cpp)
target_link_libraries(fake_table PRIVATE cuda_headers ${CMAKE_DL_LIBS})
target_link_options(fake_table PRIVATE -Wl,-Bsymbolic)
target_include_directories(fake_table PUBLIC ${PROJECT_BINARY_DIR}/generated/shim)
set_target_properties(fake_table PROPERTIES OUTPUT_NAME cuda SUFFIX .so.table)

foreach(name program memory_program code_program hazard_program sharing_program table_program lifetime_program
        layers_program stack_program)
  add_executable(fake_${name} ${name}.cpp)
  if(name STREQUAL table_program)
    target_link_libraries(fake_${name} PRIVATE fake_table)
  endif()
  target_link_libraries(fake_${name} PRIVATE fake_driver)
  add_dependencies(fake_${name} nccl c10_cuda xla_cuda_plugin linked looking_up constructing)
endforeach()
set_target_properties(fake_hazard_program PROPERTIES ENABLE_EXPORTS ON)
target_compile_options(fake_program PRIVATE -g)
foreach(name memory_program hazard_program sharing_program table_program layers_program stack_program)
  target_compile_definitions(fake_${name} PRIVATE FAKE_FOLDER="${PROJECT_BINARY_DIR}/fake")
  target_compile_options(fake_${name} PRIVATE -O0 -Wno-deprecated-declarations)
  target_link_libraries(fake_${name} PRIVATE unstall::unstall)
endforeach()
add_library(napping MODULE napping_library.cpp)
add_executable(fake_awkward_program awkward_program.cpp)
target_link_libraries(fake_awkward_program PRIVATE fake_driver)
target_compile_definitions(fake_awkward_program PRIVATE FAKE_FOLDER="${PROJECT_BINARY_DIR}/fake")
add_dependencies(fake_awkward_program napping)
add_executable(fake_nccl_program nccl_program.cpp)
target_link_libraries(fake_nccl_program PRIVATE fake_driver)

# The shim with no `unstall run` around it, so that a ThreadSanitizer build needs little else.
set(spilling LD_PRELOAD=$<TARGET_FILE:injected_shim> UNSTALL_RUN_VRAM=50000000 UNSTALL_RUN_HOST_LIMIT=1000000000
             UNSTALL_RUN_DRAIN_TIMEOUT=2000000000 FAKE_DEVICES=2)
add_test(NAME shim_threads COMMAND env ${spilling} $<TARGET_FILE:fake_memory_program> stress=1 failures=30 stress=2)
add_test(NAME prewarm_threads
         COMMAND env LD_PRELOAD=$<TARGET_FILE:injected_shim> UNSTALL_RUN_PREWARM=${PROJECT_SOURCE_DIR}/tests/data/format-1/code.plan
                 $<TARGET_FILE:fake_code_program> context own await-loads=4 compiled=1 compiled=2)
set_tests_properties(shim_threads prewarm_threads PROPERTIES LABELS threads)

add_executable(show_trace show_trace.cpp)
target_link_libraries(show_trace PRIVATE unstall_import)
