/* The machine's NUMA nodes, as sysfs tells them. `top` is as for machine_measure(). */
#pragma once

#include <sched.h>
#include <stddef.h>

#define MAX_NODES 64
#define NO_NODE (-1)

struct numa {
    int nodes; /* one more than the highest that has CPUs; 0 unless at least two have */
    cpu_set_t cpus[MAX_NODES];
};

void numa_read(struct numa *numa, const char *top);

/* Of the PCI device at an address such as "0000:3b:00.0". NO_NODE if there is nothing to choose. */
int numa_node_of(const struct numa *numa, const char *top, const char *address);

/* Pages that are first touched from now on come from that node while it has any. Only a hint. */
void numa_prefer(void *data, size_t size, int node);

/* Gives each of `count` workers a node with some of `allowed`. The CPUs of the nodes that have
 * `users` are dealt out first, evenly, and then the others'. With no users, all get NO_NODE. */
void numa_deal(const struct numa *numa, const cpu_set_t *allowed, const unsigned *users, int *homes,
               unsigned count);
