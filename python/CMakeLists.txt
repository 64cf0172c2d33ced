# The stable ABI needs CMake 3.26, which a wheel's build always has.
find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module
             ${SKBUILD_SABI_COMPONENT})

# Finds a Python package's folder without importing the package.
function(pallas_sim_package_folder name result)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('${name}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "pallas-sim needs ${name}: ${Python_EXECUTABLE} -m pip install ${name}")
  endif()
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

pallas_sim_package_folder(jaxlib jaxlib_folder)
pallas_sim_package_folder(nanobind nanobind_folder)
find_package(nanobind CONFIG REQUIRED PATHS "${nanobind_folder}/cmake" NO_DEFAULT_PATH)

file(GLOB sources CONFIGURE_DEPENDS extension/*.cc)
nanobind_add_module(_engine STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP
                    NB_DOMAIN pallas_sim ${sources})
pallas_sim_unite(_engine)
# It alone needs XLA's headers, and its handlers are named as the engine's types are.
set_source_files_properties(extension/ffi_handler.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(_engine PRIVATE .)
target_include_directories(_engine SYSTEM PRIVATE "${jaxlib_folder}/include")
target_compile_definitions(_engine PRIVATE PALLAS_SIM_VERSION="${PROJECT_VERSION}")
target_link_libraries(_engine PRIVATE pallas_sim_runtime)

if(SKBUILD)
  install(TARGETS _engine LIBRARY DESTINATION pallas_sim COMPONENT python)
else()
  set_target_properties(_engine PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/pallas_sim")
endif()
