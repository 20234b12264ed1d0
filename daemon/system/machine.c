#include "daemon/system/machine.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "proto/base.h"

/* Reads up to two positive numbers. "max", "-1" and a missing file all leave 0. */
static void read_numbers(const char *folder, const char *name, uint64_t numbers[2])
{
    char path[2 * PATH_MAX], line[64];
    numbers[0] = numbers[1] = 0;
    snprintf(path, sizeof(path), "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(line, sizeof(line), file) && line[0] != '-') {
        char *rest;
        numbers[0] = strtoull(line, &rest, 10);
        numbers[1] = strtoull(rest, NULL, 10);
    }
    fclose(file);
}

static void apply_limits(struct machine *machine, const char *folder)
{
    static const char *const memory_files[] = {"memory.max", "memory.high",
                                               "memory.limit_in_bytes"};
    uint64_t quota[2], period[2];
    for (size_t i = 0; i < COUNT_OF(memory_files); i++) {
        read_numbers(folder, memory_files[i], quota);
        if (quota[0])
            machine->memory = MIN(machine->memory, quota[0]);
    }
    read_numbers(folder, "cpu.max", quota);
    if (!quota[0]) {
        read_numbers(folder, "cpu.cfs_quota_us", quota);
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    if (quota[0] && quota[1])
        machine->cpu_quota = MIN(machine->cpu_quota, divide_up(quota[0], quota[1]));
}

/* A container sees its own group at the mount point, under whatever name: going all the way up
 * finds that too. */
static void apply_group(struct machine *machine, const char *top, const char *controllers,
                        char *group)
{
    for (char *end = strchr(group, 0); end; end = strrchr(group, '/')) {
        char folder[PATH_MAX];
        *end = 0;
        snprintf(folder, sizeof(folder), "%s/sys/fs/cgroup/%s%s", top, controllers, group);
        apply_limits(machine, folder);
    }
}

struct machine machine_measure(const char *top)
{
    struct machine machine = {UINT_MAX, (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize()};
    char line[PATH_MAX];
    snprintf(line, sizeof(line), "%s/proc/self/cgroup", top);
    FILE *groups = fopen(line, "re");
    if (!groups)
        return machine;
    while (fgets(line, sizeof(line), groups)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (rest)
            apply_group(&machine, top, controllers, strsep(&rest, "\n"));
    }
    fclose(groups);
    return machine;
}
