# The files outside the subfolders say what a compiled kernel is and what it runs on.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
file(GLOB headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" *.h)
pallas_sim_library(programs_base "${sources}" "${headers}" USES sim memory semaphores dma)

pallas_sim_folder(programs/simd USES memory LINKS hwy::hwy)
pallas_sim_folder(programs/ir USES programs_base)
pallas_sim_folder(programs/cost USES programs_ir)
pallas_sim_folder(programs/launch USES programs_ir programs_simd)
pallas_sim_folder(programs/ops USES programs_cost programs_launch programs_simd)
pallas_sim_folder(programs/layout USES programs_ops)
pallas_sim_folder(programs/schedule USES programs_layout)
pallas_sim_folder(programs/compile USES programs_schedule)
target_link_libraries(pallas_sim_programs_ops PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen>)

# The folders above this one use all of its parts.
pallas_sim_library(programs "" "" USES programs_compile)

# Highway includes the first three again for each instruction set, and the last configures Eigen.
set_source_files_properties(
  simd/gemm_tile.cc simd/transcendental.cc ops/xla_parity/revised_functions.cc
  ops/reference/arithmetic.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(PALLAS_SIM_SANITIZE)
  return()
endif()

# The compute ops are plain loops, which these let the compiler vectorise. None changes a result.
foreach(library pallas_sim_programs_simd pallas_sim_programs_ops)
  target_compile_options(${library} PRIVATE -fno-math-errno -fno-trapping-math
                                            $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
endforeach()
