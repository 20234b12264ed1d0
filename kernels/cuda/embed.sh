#!/bin/sh
# Prints C that defines gpu_image as the bytes of a file. The checksum is for compiler caches.
set -eu
cat <<END
/* $(cksum <"$1") */
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        ".globl gpu_image\n"
        "gpu_image: .incbin \"$1\"\n"
        ".popsection");
END
