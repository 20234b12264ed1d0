/* For loops that are written once and compiled for each value of their constant arguments. */
#pragma once

/* GCC is slow to instrument so many copies, so its sanitizers get one. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SPECIALISED static inline
#else
#define SPECIALISED static inline __attribute__((always_inline))
#endif
