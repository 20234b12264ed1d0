#include "client/ctl/drives.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "proto/text.h"

#define MOST_CELSIUS 200 /* a drive with no threshold may report 65,535 kelvin */

static bool read_celsius(const char *sensor, const char *file, double *celsius)
{
    char path[PATH_MAX], text[32] = "", *end;
    snprintf(path, sizeof(path), "%s/%s", sensor, file);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
        return false;
    double value = (double)strtol(text, &end, 10) / 1000;
    if (end == text || value < -MOST_CELSIUS || value > MOST_CELSIUS)
        return false;
    *celsius = value;
    return true;
}

/* The sensor lies under the controller, or in older kernels under its PCI device. Its first
 * temperature is the composite one, by which the drive throttles. */
static bool read_drive(const char *controller, struct drive *drive)
{
    char pattern[PATH_MAX];
    glob_t sensors = {0};
    snprintf(pattern, sizeof(pattern), "%s/{,device/hwmon/}hwmon[0-9]*", controller);
    *drive = (struct drive){0};
    printable(drive->name, sizeof(drive->name), basename(controller));
    bool found = glob(pattern, GLOB_BRACE, NULL, &sensors) == 0 &&
                 read_celsius(sensors.gl_pathv[0], "temp1_input", &drive->celsius);
    if (found)
        read_celsius(sensors.gl_pathv[0], "temp1_max", &drive->warning_celsius);
    globfree(&sensors);
    return found;
}

static int by_name(const void *left, const void *right)
{
    return strverscmp(((const struct drive *)left)->name, ((const struct drive *)right)->name);
}

void drives_read(struct drives *drives)
{
    char pattern[PATH_MAX];
    glob_t controllers = {0};
    snprintf(pattern, sizeof(pattern), "%s/sys/class/nvme/nvme*",
             getenv("STOKER_SYSTEM_ROOT") ?: "");
    drives->count = 0;
    if (glob(pattern, 0, NULL, &controllers) == 0)
        for (size_t i = 0; i < controllers.gl_pathc && drives->count < MAX_DRIVES; i++)
            drives->count += read_drive(controllers.gl_pathv[i], &drives->all[drives->count]);
    globfree(&controllers);
    qsort(drives->all, drives->count, sizeof(drives->all[0]), by_name);
}
