# conda-forge's GCC, which scripts/package puts on the path, for the processor that the environment's
# PALLAS_SIM_PROCESSOR names. It brings glibc 2.28 with it, and sees nothing of the host's.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR $ENV{PALLAS_SIM_PROCESSOR})
set(triple ${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu)
set(CMAKE_C_COMPILER ${triple}-gcc)
set(CMAKE_CXX_COMPILER ${triple}-g++)

# A system with that glibc has a C++ library that is too old for C++20. Ours is kept private, since
# jaxlib loads the system's into the same process.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static-libstdc++)
set(CMAKE_MODULE_LINKER_FLAGS_INIT "-static-libstdc++ -Wl,--exclude-libs,ALL")
