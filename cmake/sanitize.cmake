# PALLAS_SIM_SANITIZE is `address` (with undefined behaviour) or `thread`. Such a build is made to
# be quick to compile: no optimisation unless CMAKE_CXX_FLAGS asks for it, one instruction set,
# and precompiled headers.
if(PALLAS_SIM_SANITIZE STREQUAL "address")
  # vptr needs type information that Debian's libraries hide, and doubles the size of the code.
  set(flags -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=vptr
            -fno-sanitize-recover=all)
  add_compile_definitions(PALLAS_SIM_ADDRESS_SANITIZER _GLIBCXX_ASSERTIONS)
elseif(PALLAS_SIM_SANITIZE STREQUAL "thread")
  set(flags -fsanitize=thread)
  add_compile_definitions(PALLAS_SIM_THREAD_SANITIZER)
elseif(PALLAS_SIM_SANITIZE)
  message(FATAL_ERROR "PALLAS_SIM_SANITIZE is address or thread, not ${PALLAS_SIM_SANITIZE}")
endif()

if(PALLAS_SIM_FUZZERS)
  if(NOT PALLAS_SIM_SANITIZE STREQUAL "address" OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    message(FATAL_ERROR "The fuzzers need clang++ and -DPALLAS_SIM_SANITIZE=address")
  endif()
  # Following every comparison would make a kernel several times slower.
  add_compile_options(-fsanitize=fuzzer-no-link
                      -fno-sanitize-coverage=trace-cmp,indirect-calls,stack-depth)
  add_link_options(-fsanitize=fuzzer-no-link)
endif()

if(PALLAS_SIM_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-g1 -fno-omit-frame-pointer")
  # A precompiled header serves only what has its flags, and this one differs for programs.
  set(CMAKE_POSITION_INDEPENDENT_CODE ${PALLAS_SIM_PYTHON})
  add_compile_options(${flags})
  add_compile_definitions(PALLAS_SIM_SANITIZED HWY_COMPILE_ONLY_STATIC)
  add_link_options(${flags})
  # That one is the vector code that users run, and not Highway's far slower stand-in for it.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    add_compile_options(-march=haswell -maes)
  endif()
endif()

# In a sanitized build, gives `target` the precompiled headers that are called `group`: the usual
# ones, and HEADERS, which come from the libraries LINKS.
function(pallas_sim_precompile target group)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "HEADERS;LINKS")
  if(NOT PALLAS_SIM_SANITIZE OR PALLAS_SIM_PYTHON)
    return()
  endif()
  if(NOT TARGET ${group})
    file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/empty.cc" CONTENT "")
    add_library(${group} OBJECT "${PROJECT_BINARY_DIR}/empty.cc")
    target_precompile_headers(${group} PRIVATE
      <algorithm> <array> <atomic> <cmath> <deque> <functional> <map> <memory> <mutex> <optional>
      <set> <span> <string> <thread> <variant> <vector> <absl/container/flat_hash_map.h>
      <absl/container/flat_hash_set.h> <absl/container/inlined_vector.h> <absl/status/statusor.h>
      <absl/strings/str_cat.h> <absl/strings/str_format.h> <absl/strings/str_join.h> ${arg_HEADERS})
    target_link_libraries(${group} PRIVATE absl::statusor Threads::Threads ${arg_LINKS})
  endif()
  target_precompile_headers(${target} REUSE_FROM ${group})
endfunction()
