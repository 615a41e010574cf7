# A stand-in for the kernel's makefile.
