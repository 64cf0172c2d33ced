if(NOT TARGET GTest::gmock)
  pallas_sim_find(GTest libgmock-dev CONFIG)
endif()
include(GoogleTest)

# One program for each folder here, named after the folder of the engine that it tests.
foreach(folder IN LISTS PALLAS_SIM_FOLDERS)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(sources)
    add_executable(${folder}_test ${sources})
    # Compiling the tests takes longer than running them.
    if(NOT PALLAS_SIM_SANITIZE)
      target_compile_options(${folder}_test PRIVATE -O1)
    endif()
    pallas_sim_unite(${folder}_test)
    pallas_sim_precompile(${folder}_test test_headers HEADERS <gmock/gmock.h> LINKS GTest::gmock)
    target_include_directories(${folder}_test PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
    target_link_libraries(${folder}_test PRIVATE pallas_sim_${folder} GTest::gmock_main)
    gtest_discover_tests(${folder}_test DISCOVERY_MODE PRE_TEST)
  endif()
endforeach()

target_sources(runtime_test PRIVATE checks/oracle.cc checks/random_program.cc)

set_source_files_properties(
  runtime/kernel_text.cc
  PROPERTIES COMPILE_DEFINITIONS PALLAS_SIM_SAMPLE_KERNELS="${CMAKE_CURRENT_SOURCE_DIR}/runtime/kernels")
