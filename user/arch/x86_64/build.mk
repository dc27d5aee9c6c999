TRIPLET := x86_64-linux-gnu
DEBIAN_ARCH := amd64
ARCH_LIBRARIES := -lZydis
