# The targets that dependencies.cmake would find, made instead from the unpacked sources in
# PALLAS_SIM_LIBRARY_SOURCES. They are static, and only the parts that the engine links are built.
function(pallas_sim_source_of package result)
  file(GLOB folder "${PALLAS_SIM_LIBRARY_SOURCES}/${package}-*")
  if(NOT IS_DIRECTORY "${folder}")
    message(FATAL_ERROR "${PALLAS_SIM_LIBRARY_SOURCES} must have one folder for ${package}")
  endif()
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

function(pallas_sim_build_library package)
  pallas_sim_source_of(${package} source)
  add_subdirectory("${source}" libraries/${package} EXCLUDE_FROM_ALL SYSTEM)
endfunction()

function(pallas_sim_header_library target package headers)
  pallas_sim_source_of(${package} source)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE "${source}/${headers}")
endfunction()

find_package(Threads REQUIRED)

set(ABSL_PROPAGATE_CXX_STD ON)
pallas_sim_build_library(abseil)

# Parts of Boost ask for the ways of a CMake that version 4 no longer imitates.
set(CMAKE_POLICY_VERSION_MINIMUM 3.10)
set(BOOST_INCLUDE_LIBRARIES crc fiber headers)
pallas_sim_build_library(boost1.83)
# A system's Boost::headers has every library's headers, and this one none.
pallas_sim_header_library(boost_locale_headers boost1.83 libs/locale/include)
target_link_libraries(boost_headers INTERFACE Boost::crc Boost::smart_ptr boost_locale_headers)

foreach(part CONTRIB EXAMPLES INSTALL TESTS)
  set(HWY_ENABLE_${part} OFF CACHE BOOL "")
endforeach()
pallas_sim_build_library(highway)
add_library(hwy::hwy ALIAS hwy)

pallas_sim_header_library(Eigen3::Eigen eigen3 .)
pallas_sim_header_library(nlohmann_json::nlohmann_json nlohmann-json3 include)
pallas_sim_header_library(protozero protozero include)
pallas_sim_header_library(tomlplusplus::tomlplusplus tomlplusplus include)

if(PALLAS_SIM_TESTS)
  pallas_sim_build_library(googletest)
endif()
