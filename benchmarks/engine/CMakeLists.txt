pallas_sim_find(benchmark libbenchmark-dev CONFIG)

add_executable(inner_loops inner_loops.cc)
target_link_libraries(inner_loops PRIVATE pallas_sim_programs benchmark::benchmark_main)
