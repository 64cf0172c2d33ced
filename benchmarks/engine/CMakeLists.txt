pallas_sim_find(benchmark libbenchmark-dev CONFIG)

add_executable(inner_loops inner_loops.cc)
target_link_libraries(inner_loops PRIVATE pallas_sim_programs benchmark::benchmark_main)
# As for the engine's own loops.
target_compile_options(inner_loops PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
