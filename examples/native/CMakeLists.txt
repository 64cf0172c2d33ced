# A program of your own, against the library that `cmake --install` gives.
cmake_minimum_required(VERSION 3.22)
project(schedules LANGUAGES CXX)

find_package(pallas_sim 0.1 CONFIG REQUIRED)
add_executable(schedules schedules.cc)
target_link_libraries(schedules PRIVATE pallas_sim::runtime)
