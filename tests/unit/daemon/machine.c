#include "daemon/system/machine.h"

#include <sys/stat.h>

#include "daemon/system/numa.h"
#include "proto/base.h"
#include "tests/unit/daemon/suite.h"
#include "tests/unit/scratch.h"

#define GROUPS "proc/self/cgroup"
#define FS "sys/fs/cgroup/"
#define MEASURE(...) measure((const char *[]){__VA_ARGS__, NULL})

/* `files` has each one's path, then its text. */
static struct scratch plant(const char *const *files)
{
    struct scratch top = scratch_make();
    for (; *files; files += 2) {
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s/%s", top.path, files[0]);
        for (char *slash = path + strlen(top.path); (slash = strchr(slash + 1, '/'));
             *slash = '/') {
            *slash = 0;
            mkdir(path, 0700);
        }
        FILE *file = fopen(path, "w");
        ck_assert(file && fputs(files[1], file) >= 0 && fclose(file) == 0);
    }
    return top;
}

static struct machine measure(const char *const *files)
{
    struct scratch top = plant(files);
    struct machine machine = machine_measure(top.path);
    scratch_remove(&top);
    return machine;
}

static void expect_no_limits(struct machine machine)
{
    ck_assert_uint_eq(machine.cpu_quota, UINT_MAX);
    ck_assert_uint_eq(machine.memory, (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize());
}

START_TEST(no_limits)
{
    expect_no_limits(MEASURE("unrelated", ""));
    expect_no_limits(MEASURE(GROUPS, "garbage\n::\n\n"));
    expect_no_limits(MEASURE(GROUPS, "0::/job\n", FS "job/cpu.max", "max 100000\n",
                             FS "job/memory.max", "max\n", FS "other/memory.max", "4096\n"));
    expect_no_limits(MEASURE(GROUPS, "3:cpu:/\n2:memory:/\n", FS "cpu/cpu.cfs_quota_us", "-1\n",
                             FS "cpu/cpu.cfs_period_us", "100000\n",
                             FS "memory/memory.limit_in_bytes", "9223372036854771712\n"));
}
END_TEST

START_TEST(version_2_takes_the_tightest_ancestor)
{
    struct machine machine =
        MEASURE(GROUPS, "0::/slurm/job:7/step\n", FS "slurm/cpu.max", "250000 100000\n",
                FS "slurm/job:7/step/cpu.max", "800000 100000\n", FS "slurm/memory.max", "9000\n",
                FS "slurm/job:7/memory.high", "5000\n", FS "slurm/job:7/step/memory.max", "max\n");
    ck_assert_uint_eq(machine.cpu_quota, 3);
    ck_assert_uint_eq(machine.memory, 5000);
}
END_TEST

START_TEST(version_1_has_a_tree_per_controller)
{
    struct machine machine = MEASURE(
        GROUPS, "5:name=systemd:/a\n4:cpu,cpuacct:/b\n3:memory:/c\n0::/\n",
        FS "cpu,cpuacct/b/cpu.cfs_quota_us", "10000\n", FS "cpu,cpuacct/b/cpu.cfs_period_us",
        "50000\n", FS "memory/c/memory.limit_in_bytes", "8192\n");
    ck_assert_uint_eq(machine.cpu_quota, 1);
    ck_assert_uint_eq(machine.memory, 8192);
}
END_TEST

START_TEST(a_container_has_its_group_at_the_mount_point)
{
    struct machine machine = MEASURE(GROUPS, "0::/docker/abc\n", FS "cpu.max", "400000 100000\n",
                                     FS "memory.max", "7000\n");
    ck_assert_uint_eq(machine.cpu_quota, 4);
    ck_assert_uint_eq(machine.memory, 7000);
}
END_TEST

START_TEST(available_memory_is_the_least_that_any_level_has_left)
{
    const char *info = "MemFree: 1 kB\nMemAvailable:     50 kB\n";
    ck_assert_uint_eq(MEASURE("proc/meminfo", info).available, 50 * KIB);
    struct machine machine = MEASURE("proc/meminfo", info, GROUPS, "0::/a/b\n", FS "a/b/memory.max",
                                     "5000\n", FS "a/b/memory.current", "1000\n", FS "a/memory.max",
                                     "9000\n", FS "a/memory.current", "8900\n", FS "a/memory.stat",
                                     "file 4000\nshmem 3700\ninactive_file 200\nactive_file 100\n");
    ck_assert(machine.memory == 5000 && machine.available == 400);
    machine = MEASURE(GROUPS, "3:memory:/c\n", FS "memory/c/memory.limit_in_bytes", "8000\n",
                      FS "memory/c/memory.usage_in_bytes", "7000\n", FS "memory/c/memory.stat",
                      "active_file 1\ntotal_inactive_file 20\ntotal_active_file 300\n");
    ck_assert_uint_eq(machine.available, 1320);
    machine = MEASURE(GROUPS, "0::/\n", FS "memory.high", "100\n", FS "memory.current", "200\n");
    ck_assert_uint_eq(machine.available, 0);
}
END_TEST

#define NODE(number) "sys/devices/system/node/node" #number "/cpulist"
#define CARD(address) "sys/bus/pci/devices/" address "/numa_node"

START_TEST(one_node_with_cpus_leaves_nothing_to_choose)
{
    static struct numa numa;
    struct scratch top =
        plant((const char *[]){NODE(0), "0-7\n", NODE(1), "\n", CARD("a"), "0\n", NULL});
    numa_read(&numa, top.path);
    ck_assert(numa.nodes == 0 && numa_node_of(&numa, top.path, "a") == NO_NODE);
    scratch_remove(&top);
}
END_TEST

START_TEST(workers_go_to_the_nodes_in_use_first)
{
    static struct numa numa;
    struct scratch top = plant((const char *[]){NODE(0), "0-1,4\n", NODE(2), "2-3,5-99999\n",
                                                CARD("a"), "2\n", CARD("b"), "-1\n", NULL});
    numa_read(&numa, top.path);
    ck_assert_int_eq(numa_node_of(&numa, top.path, "a"), 2);
    ck_assert_int_eq(numa_node_of(&numa, top.path, "b"), NO_NODE);
    ck_assert_int_eq(numa_node_of(&numa, top.path, "absent"), NO_NODE);
    scratch_remove(&top);

    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    for (int cpu = 0; cpu < 5; cpu++)
        CPU_SET(cpu, &allowed);
    int homes[6];
    numa_deal(&numa, &allowed, (unsigned[]){0, 0, 1}, homes, 6);
    ck_assert_mem_eq(homes, ((int[]){2, 2, 0, 0, 0, 2}), sizeof(homes));
    numa_deal(&numa, &allowed, (unsigned[]){1, 0, 1}, homes, 6);
    ck_assert_mem_eq(homes, ((int[]){0, 2, 0, 2, 0, 2}), sizeof(homes));
    numa_deal(&numa, &allowed, (unsigned[]){0, 0, 0}, homes, 1);
    ck_assert_int_eq(homes[0], NO_NODE);
}
END_TEST

TCase *machine_case(void)
{
    return CASE("machine", no_limits, version_2_takes_the_tightest_ancestor,
                version_1_has_a_tree_per_controller, a_container_has_its_group_at_the_mount_point,
                available_memory_is_the_least_that_any_level_has_left,
                one_node_with_cpus_leaves_nothing_to_choose, workers_go_to_the_nodes_in_use_first);
}
