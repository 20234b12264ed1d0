#include "daemon/system/machine.h"

#include <sys/stat.h>

#include "proto/base.h"
#include "tests/unit/daemon/suite.h"
#include "tests/unit/scratch.h"

#define GROUPS "proc/self/cgroup"
#define FS "sys/fs/cgroup/"
#define MEASURE(...) measure((const char *[]){__VA_ARGS__, NULL})

/* `files` has each one's path, then its text. */
static struct machine measure(const char *const *files)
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

TCase *machine_case(void)
{
    return CASE("machine", no_limits, version_2_takes_the_tightest_ancestor,
                version_1_has_a_tree_per_controller, a_container_has_its_group_at_the_mount_point);
}
