TRIPLET := x86_64-linux-gnu
DEBIAN_ARCH := amd64
ARCH_LIBRARIES := -lZydis
# For BPF too, which has no C library to ask.
ARCH_DEFINES := -DARCH_MUTEX_SIZE=40
