# The toolchain of the wheels. The version of the sysroots is the oldest glibc that they run on.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx_impl_linux-64=14.3
  - gxx_impl_linux-aarch64=14.3
  - sysroot_linux-64=2.28
  - sysroot_linux-aarch64=2.28
  - python=3.12
  - pip
