pallas_sim_folder(runtime USES programs checks traces)

# These folders give names such as Json different meanings, so each is compiled by itself.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cc)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  string(MAKE_C_IDENTIFIER "runtime/${folder}" unit)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${unit})
endforeach()
