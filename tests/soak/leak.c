/* Preloaded, it makes the daemon lose a descriptor and 64 KiB for each client, which the soak must
 * notice. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define LOST_BYTES 65536

static void *volatile lost;

__attribute__((visibility("default"))) int accept_and_leak(int socket, void *address, void *size,
                                                           int flags) __asm__("accept4");

int accept_and_leak(int socket, void *address, void *size, int flags)
{
    if ((lost = malloc(LOST_BYTES)))
        memset(lost, 1, LOST_BYTES);
    open("/dev/null", O_RDONLY | O_CLOEXEC);
    __typeof__(accept_and_leak) *real = dlsym(RTLD_NEXT, "accept4");
    return real(socket, address, size, flags);
}
