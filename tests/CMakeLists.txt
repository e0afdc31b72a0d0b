find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE unstall_import unstall_render unstall_recorder GTest::gtest_main rapidcheck)
target_compile_definitions(unit_tests PRIVATE TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_compile_options(unit_tests PRIVATE -O0)
add_test(NAME unit COMMAND unit_tests --gtest_brief=1)
set_tests_properties(unit PROPERTIES LABELS unit)

# Compiled in every test build, so that the fuzz targets keep up with the code between fuzzing runs.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
add_library(fuzz_targets OBJECT ${fuzz_sources})
target_link_libraries(fuzz_targets PRIVATE unstall_import unstall_render)
target_compile_options(fuzz_targets PRIVATE -O0)

# A driver and a CUPTI under their real names, so that the real recorder runs with no GPU.
add_library(fake_driver SHARED fake/driver.cpp)
add_library(fake_cupti SHARED fake/cupti.cpp)
target_link_libraries(fake_driver PUBLIC cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(fake_cupti PRIVATE fake_driver)
set_target_properties(fake_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake/driver)
set_target_properties(fake_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION 13 CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake/cupti)
add_executable(fake_program fake/program.cpp)
target_link_libraries(fake_program PRIVATE fake_driver)
target_compile_options(fake_program PRIVATE -g)
set_target_properties(fake_program PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake)
