# The harness is not what is under test, so its branches must not steer the fuzzers.
add_library(fuzz_harness OBJECT harness.cc text_mutator.cc ../engine/runtime/kernel_text.cc)
target_compile_options(fuzz_harness PRIVATE -fno-sanitize=fuzzer-no-link)
set(kernels "${PROJECT_SOURCE_DIR}/tests/engine/runtime/kernels")
target_compile_definitions(fuzz_harness PRIVATE PALLAS_SIM_SAMPLE_KERNELS="${kernels}")
target_include_directories(fuzz_harness PUBLIC . ../engine)
target_link_libraries(fuzz_harness PUBLIC pallas_sim_runtime)

foreach(format capture chip ir)
  add_executable(${format}_fuzzer ${format}_fuzzer.cc)
  target_link_options(${format}_fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_libraries(${format}_fuzzer PRIVATE fuzz_harness)
endforeach()

# As tests they only run what is given, so that they keep working between two rounds of fuzzing.
add_test(NAME chip_fuzzer COMMAND chip_fuzzer -runs=0 "${PROJECT_SOURCE_DIR}/chips")
add_test(NAME ir_fuzzer COMMAND ir_fuzzer -runs=0 "${kernels}")
