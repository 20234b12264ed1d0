#include "daemon/system/machine.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "daemon/system/figures.h"

#define NO_LIMIT (UINT64_C(1) << 62) /* version 1 writes a larger number for none */

/* Reads up to two positive numbers. "max", "-1" and a missing file all leave 0. */
static void read_numbers(const char *folder, const char *name, uint64_t numbers[2])
{
    char line[64];
    numbers[0] = numbers[1] = 0;
    if (figures_read(folder, name, line, sizeof(line)) && line[0] != '-') {
        char *rest;
        numbers[0] = strtoull(line, &rest, 10);
        numbers[1] = strtoull(rest, NULL, 10);
    }
}

/* Less the page cache, which the kernel takes back by itself. Version 1 has the figures for the
 * whole subtree under other names. */
static uint64_t memory_in_use(const char *folder)
{
    uint64_t usage[2], cache = 0;
    char stat[8192];
    read_numbers(folder, "memory.current", usage);
    if (!usage[0])
        read_numbers(folder, "memory.usage_in_bytes", usage);
    figures_read(folder, "memory.stat", stat, sizeof(stat));
    cache += figures_find(stat, "total_active_file ", figures_find(stat, "active_file ", 0));
    cache += figures_find(stat, "total_inactive_file ", figures_find(stat, "inactive_file ", 0));
    return usage[0] - MIN(usage[0], cache);
}

static void apply_memory_limit(struct machine *machine, const char *folder)
{
    static const char *const memory_files[] = {"memory.max", "memory.high",
                                               "memory.limit_in_bytes"};
    uint64_t limit = NO_LIMIT, quota[2];
    for (size_t i = 0; i < COUNT_OF(memory_files); i++) {
        read_numbers(folder, memory_files[i], quota);
        if (quota[0])
            limit = MIN(limit, quota[0]);
    }
    if (limit == NO_LIMIT)
        return;
    uint64_t used = memory_in_use(folder);
    machine->memory = MIN(machine->memory, limit);
    machine->available = MIN(machine->available, limit - MIN(limit, used));
}

static void apply_cpu_limit(struct machine *machine, const char *folder)
{
    uint64_t quota[2], period[2];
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
        if (!*controllers || strstr(controllers, "memory"))
            apply_memory_limit(machine, folder);
        if (!*controllers || strstr(controllers, "cpu"))
            apply_cpu_limit(machine, folder);
    }
}

struct machine machine_measure(const char *top)
{
    char line[PATH_MAX];
    uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
    figures_read(top, "proc/meminfo", line, sizeof(line));
    struct machine machine = {UINT_MAX, installed, figures_find(line, "MemAvailable:", installed)};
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
