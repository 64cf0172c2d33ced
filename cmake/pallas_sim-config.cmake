if(NOT TARGET pallas_sim::runtime)
  include("${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/targets.cmake")
endif()
