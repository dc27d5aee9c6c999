TRIPLET := aarch64-linux-gnu
DEBIAN_ARCH := arm64
# user/runtimes/arm64.c refuses these by name.
UNPORTED := coreclr onednn yjit
# For BPF too, which has no C library to ask.
ARCH_DEFINES := -DARCH_MUTEX_SIZE=48
