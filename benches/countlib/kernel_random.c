/* Valgrind runs this in place of AWS-LC's generator. That one first gathers entropy from CPU
 * jitter, in some 400 million instructions, which would take a quarter of an hour to trace. */

#include <sys/random.h>
#include <valgrind/valgrind.h>

/* Written by every call, so that a call on each request is reported as sharing, not hidden. */
static volatile unsigned long calls;

/* "Za" is a wildcard. */
int I_REPLACE_SONAME_FNNAME_ZZ(NONE, aws_lc_Za_RAND_bytesZa)(void *out, size_t size) {
    calls++;
    return getrandom(out, size, 0) == (ssize_t)size;
}
