cmake_minimum_required(VERSION 3.22)
project(pallas_sim VERSION 0.1.0 LANGUAGES CXX)

option(PALLAS_SIM_TESTS "Build the engine's tests" OFF)
option(PALLAS_SIM_PYTHON "Build the Python extension" OFF)
option(PALLAS_SIM_BENCHMARKS "Build the benchmarks of the engine's inner loops" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Contraction would make a result depend on the host's instruction set.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
                    -ffp-contract=off)

include(cmake/dependencies.cmake)
include(cmake/embed.cmake)
include(cmake/folder.cmake)

# Each folder may use only the ones that it links; see docs/architecture.md.
foreach(folder sim memory semaphores dma programs checks traces runtime)
  add_subdirectory(${folder})
endforeach()

if(PALLAS_SIM_PYTHON)
  add_subdirectory(python)
endif()
if(PALLAS_SIM_TESTS)
  enable_testing()
  add_subdirectory(tests/engine)
endif()
if(PALLAS_SIM_BENCHMARKS)
  add_subdirectory(benchmarks/engine)
endif()
