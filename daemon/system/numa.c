#include "daemon/system/numa.h"

#include <ctype.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "daemon/system/figures.h"

/* As in "0-15,32-47". */
static void parse_cpus(char *text, cpu_set_t *cpus)
{
    CPU_ZERO(cpus);
    while (isdigit((unsigned char)*text)) {
        unsigned long first = strtoul(text, &text, 10);
        unsigned long last = *text == '-' ? strtoul(text + 1, &text, 10) : first;
        for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, cpus);
        text += *text == ',';
    }
}

void numa_read(struct numa *numa, const char *top)
{
    int found = 0;
    for (int node = 0; node < MAX_NODES; node++) {
        char name[64], text[4096];
        snprintf(name, sizeof(name), "sys/devices/system/node/node%d/cpulist", node);
        figures_read(top, name, text, sizeof(text));
        parse_cpus(text, &numa->cpus[node]);
        if (CPU_COUNT(&numa->cpus[node]) > 0) {
            numa->nodes = node + 1;
            found++;
        }
    }
    if (found < 2)
        numa->nodes = 0;
}

int numa_node_of(const struct numa *numa, const char *top, const char *address)
{
    char name[96], text[16];
    snprintf(name, sizeof(name), "sys/bus/pci/devices/%s/numa_node", address);
    if (numa->nodes == 0 || !figures_read(top, name, text, sizeof(text)) ||
        !isdigit((unsigned char)*text))
        return NO_NODE;
    long node = strtol(text, NULL, 10);
    return node < numa->nodes ? (int)node : NO_NODE;
}

void numa_prefer(void *data, size_t size, int node)
{
    if (node == NO_NODE)
        return;
    unsigned long mask[MAX_NODES / LONG_BIT] = {0};
    mask[node / LONG_BIT] = 1UL << node % LONG_BIT;
    /* The kernel reads one bit fewer than it is told. */
    syscall(SYS_mbind, data, size, MPOL_PREFERRED, mask, MAX_NODES + 1UL, 0);
}

/* With more workers than CPUs, it begins again. */
static int next_home(int nodes, const int *cpus, const unsigned *users, const int *dealt)
{
    int best = NO_NODE;
    int64_t best_rank = INT64_MAX;
    for (int node = 0; node < nodes; node++) {
        if (cpus[node] == 0)
            continue;
        int64_t round = dealt[node] / cpus[node];
        int64_t rank = (2 * round + (users[node] == 0)) << 32 | dealt[node];
        if (rank < best_rank) {
            best = node;
            best_rank = rank;
        }
    }
    return best;
}

void numa_deal(const struct numa *numa, const cpu_set_t *allowed, const unsigned *users, int *homes,
               unsigned count)
{
    int cpus[MAX_NODES] = {0}, dealt[MAX_NODES] = {0};
    bool used = false;
    for (int node = 0; node < numa->nodes; node++) {
        cpu_set_t both;
        CPU_AND(&both, &numa->cpus[node], allowed);
        cpus[node] = CPU_COUNT(&both);
        used |= users[node] > 0;
    }
    for (unsigned i = 0; i < count; i++) {
        homes[i] = used ? next_home(numa->nodes, cpus, users, dealt) : NO_NODE;
        if (homes[i] != NO_NODE)
            dealt[homes[i]]++;
    }
}
