#include "daemon/access/secret.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "daemon/cache/identity.h"
#include "daemon/system/log.h"
#include "proto/write.h"

/* A secret that cannot be kept costs the next daemon only its index and its disk cache. */
int secret_load(const char *directory, struct error *err)
{
    uint8_t secret[IDENTITY_SECRET_SIZE];
    char path[PATH_MAX + 8];
    snprintf(path, sizeof(path), "%s/secret", directory);
    AUTO_CLOSE int fd =
        *directory ? open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600) : -1;
    if (fd < 0 || pread(fd, secret, sizeof(secret), 0) != sizeof(secret)) {
        if (getentropy(secret, sizeof(secret)) < 0)
            return error_from_errno(err, "cannot draw a secret for the caches");
        if (fd < 0 || write_all(fd, secret, sizeof(secret)) < 0)
            log_line("cannot keep a secret in the cache directory (%s), so no cache outlasts this "
                     "daemon",
                     *directory ? strerror(errno) : "there is none");
    }
    identity_use_secret(secret);
    return 0;
}
