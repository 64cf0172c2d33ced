# Most of a file's compile time goes into templates that its neighbours instantiate too. So the
# files of a target are compiled together, in units of equal size, and a name that is private to one
# of them must not be used otherwise by another. -DPALLAS_SIM_UNITY=OFF compiles each alone.
function(pallas_sim_unite target)
  if(NOT PALLAS_SIM_UNITY)
    return()
  endif()
  # More would lengthen the build after one edit, and leave the cores of a large host idle.
  set(most_files 18)
  get_target_property(sources ${target} SOURCES)
  list(LENGTH sources files)
  math(EXPR units "(${files} + ${most_files} - 1) / ${most_files}")
  string(REGEX REPLACE "^pallas_sim_" "" name ${target})
  set(index 0)
  foreach(source IN LISTS sources)
    math(EXPR unit "${index} * ${units} / ${files}")
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${name}_${unit})
    math(EXPR index "${index} + 1")
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC takes the files of a unit for headers, in which a member of a private type is suspect.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()
