#include "daemon/server/server.h"

#include <sys/socket.h>

#include "daemon/cache/directory.h"
#include "daemon/cache/disk_cache.h"
#include "daemon/pipeline/crashes.h"
#include "daemon/server/client.h"
#include "daemon/system/log.h"
#include "daemon/system/service.h"
#include "kernels/cpu.h"

#define ACCEPT_PAUSE_MS 100
#define STOP_LIMIT_MS 3000

static int use_cpus(struct server *server, const cpu_set_t *cpus, struct error *err)
{
    /* The kernel cuts the set down to our cpuset, so ask it what is left. */
    sched_setaffinity(0, sizeof(*cpus), cpus);
    if (sched_getaffinity(0, sizeof(server->cpus), &server->cpus) < 0)
        server->cpus = *cpus;
    unsigned threads = MIN((unsigned)CPU_COUNT(&server->cpus), server->machine.cpu_quota);
    return pool_resize(&server->engine.pool, server->config->threads ?: threads, &server->cpus,
                       err);
}

/* One pinned rank may have started this daemon for eight. */
static void follow_clients(struct server *server)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    LIST_FOR_EACH (at, &server->clients) {
        struct client *client = CONTAINER_OF(at, struct client, link);
        if (client->stream || client->sweep)
            CPU_OR(&cpus, &cpus, &client->cpus);
    }
    struct error err;
    if (CPU_COUNT(&cpus) && !CPU_EQUAL(&cpus, &server->cpus) && use_cpus(server, &cpus, &err) < 0)
        log_line("%s", err.message);
}

static void on_idle(uv_timer_t *timer)
{
    server_stop(CONTAINER_OF(timer, struct server, idle_timer), "no clients");
}

void server_clients_changed(struct server *server)
{
    if (server->stopping)
        return;
    if (server->config->personal)
        follow_clients(server);
    if (server->config->idle_exit && list_empty(&server->clients))
        uv_timer_start(&server->idle_timer, on_idle, server->config->idle_exit * 1000, 0);
    else
        uv_timer_stop(&server->idle_timer);
}

static void on_connection(uv_poll_t *poll, int status, int events);

static void resume_accepting(uv_timer_t *timer)
{
    struct server *server = CONTAINER_OF(timer, struct server, accept_timer);
    uv_poll_start(&server->accepting, UV_READABLE, on_connection);
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct server *server = CONTAINER_OF(poll, struct server, accepting);
    int fd = accept4(server->listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0) {
        client_start(server, fd);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        /* Out of descriptors or memory. The socket stays readable, so polling it would spin. */
        log_line("cannot accept a client: %s", strerror(errno));
        uv_poll_stop(poll);
        uv_timer_start(&server->accept_timer, resume_accepting, ACCEPT_PAUSE_MS, 0);
    }
}

static void on_stop_limit(uv_timer_t *timer)
{
    (void)timer;
    log_line("a read or a listing is stuck; exiting without it");
    _exit(EXIT_SUCCESS);
}

void server_stop(struct server *server, const char *reason)
{
    if (server->stopping)
        return;
    log_line("stopping: %s", reason);
    service_notify("STOPPING=1");
    server->stopping = true;
    uv_poll_stop(&server->accepting);
    uv_timer_stop(&server->accept_timer);
    listener_close(server->listener);
    uv_timer_start(&server->stop_timer, on_stop_limit, STOP_LIMIT_MS, 0);
    uv_stop(&server->loop);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->data;
    if (number == SIGHUP && *server->config->file)
        reload_start(server);
    else
        server_stop(server, strsignal(number));
}

static void pat_watchdog(uv_timer_t *timer)
{
    (void)timer;
    service_notify("WATCHDOG=1");
}

/* A shared daemon cannot write beside its socket. */
static const char *place_notes(struct server *server)
{
    if (!server->config->shared)
        return server->listener->address.sun_path;
    char directory[PATH_MAX];
    cache_directory_choose(directory, config_path(server->config->cache_dir));
    snprintf(server->notes, sizeof(server->notes), "%s/notes", directory);
    return server->notes;
}

static int choose_kernels(struct server *server, struct error *err)
{
    static const struct {
        const char *name;
        unsigned flags;
    } levels[] = {
        [SIMD_C] = {"c", 0},
        [SIMD_AVX2] = {"avx2", CPU_AVX2},
        [SIMD_AVX512] = {"avx512", CPU_AVX2 | CPU_AVX512},
        [SIMD_NEON] = {"neon", CPU_NEON},
    };
    int level = server->config->simd ?: SIMD_NEON;
    while (levels[level].flags & ~cpu_detect()) {
        if (server->config->simd != SIMD_AUTO)
            return error_set(err, ERROR_UNSUPPORTED, "--simd: this CPU or build lacks %s",
                             levels[level].name);
        level--;
    }
    server->simd = levels[level].name;
    server->engine.cpu = levels[level].flags;
    dsp_init(&server->engine.dsp, levels[level].flags);
    jpeg_dsp_init(&server->engine.jpeg, levels[level].flags);
    return 0;
}

static void unmap_index(void *index)
{
    index_store_unmap_pages(index);
}

/* A personal daemon may come to use more CPUs than it starts with. */
static int watch_memory(struct server *server, struct error *err)
{
    struct engine *engine = &server->engine;
    unsigned cpus = MIN((unsigned)sysconf(_SC_NPROCESSORS_ONLN), server->machine.cpu_quota);
    engine->pool.standing_arenas =
        steward_set_aside(&engine->budget, server->config->threads ?: cpus);
    engine->pool.steward = &engine->steward;
    engine->steward.budget = &engine->budget;
    engine->steward.unmap_index = unmap_index;
    engine->steward.context = &engine->index;
    return steward_start(&engine->steward, err);
}

static int start_engine(struct server *server, struct error *err)
{
    const struct config *config = server->config;
    struct engine *engine = &server->engine;
    bool use_io_uring = config->io != IO_PREAD && reader_probe(&server->io_uring_refusal) == 0;
    if (config->io == IO_URING && !use_io_uring)
        return error_set(err, ERROR_UNSUPPORTED, "--io: %s", server->io_uring_refusal.message);
    if (choose_kernels(server, err) < 0 || mailbox_init(&engine->mailbox, &server->loop, err) < 0)
        return -1;
    engine->steward.top = getenv("STOKER_SYSTEM_ROOT") ?: "";
    server->machine = machine_measure(engine->steward.top);
    engine->notes = place_notes(server);
    crashes_init(engine->notes);
    engine->loop = &server->loop;
    list_init(&engine->streams);
    engine->gpu_scratch = config->gpu_scratch;
    engine->gpu_share = config->gpu_share;
    engine->use_index = config->jpeg != JPEG_CHOICE_LIBJPEG;
    index_store_init(&engine->index,
                     (struct index_settings){.directory = config_path(config->cache_dir),
                                             .limit = config->index_size,
                                             .content_version = NOTE_VERSION});
    budget_init(&engine->budget, config->memory ?: server->machine.memory / 4);
    memory_cache_init(&engine->memory_cache, &engine->budget);
    engine->disk_cache =
        disk_cache_new(config_path(config->cache_dir), config->cache_size, CACHE_CONTENT_VERSION);
    if (!engine->disk_cache)
        return error_no_memory(err);
    disk_cache_bound_tables(engine->disk_cache, engine->budget.limit / 16);
    pool_init(&engine->pool, &engine->budget, &engine->mailbox, use_io_uring);
    numa_read(&engine->pool.numa, engine->steward.top);
    if (watch_memory(server, err) < 0)
        return -1;

    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
        memset(&cpus, 0xff, sizeof(cpus)); /* a machine with more CPUs than a cpu_set_t */
    return use_cpus(server, &cpus, err);
}

static int start_listening(struct server *server, struct error *err)
{
    static const int numbers[COUNT_OF(server->signals)] = {SIGTERM, SIGINT, SIGHUP};
    uv_timer_init(&server->loop, &server->idle_timer);
    uv_timer_init(&server->loop, &server->accept_timer);
    uv_timer_init(&server->loop, &server->stop_timer);
    uv_timer_init(&server->loop, &server->watchdog);
    if (service_watchdog_ms())
        uv_timer_start(&server->watchdog, pat_watchdog, 0, service_watchdog_ms());
    pacing_init(&server->pacing, &server->loop);
    int result = uv_poll_init(&server->loop, &server->accepting, server->listener->fd);
    for (size_t i = 0; result == 0 && i < COUNT_OF(numbers); i++) {
        struct sigaction inherited;
        sigaction(numbers[i], NULL, &inherited);
        if (numbers[i] == SIGHUP && inherited.sa_handler == SIG_IGN && !*server->config->file)
            continue; /* nohup */
        server->signals[i].data = server;
        result = uv_signal_init(&server->loop, &server->signals[i])
                     ?: uv_signal_start(&server->signals[i], on_signal, numbers[i]);
    }
    errno = -(result ?: uv_poll_start(&server->accepting, UV_READABLE, on_connection));
    return errno ? error_from_errno(err, "cannot set up the event loop") : 0;
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

/* Lets the work in flight come back, so that everything is freed in order. */
static void wind_down(struct server *server)
{
    LIST_FOR_EACH (at, &server->clients)
        client_close(CONTAINER_OF(at, struct client, link));
    while (server->engine.batches_in_flight > 0 || server->engine.sweeps > 0 ||
           server->engine.mailbox.tasks > 0)
        uv_run(&server->loop, UV_RUN_ONCE);
    pool_stop(&server->engine.pool);
    steward_stop(&server->engine.steward);
    memory_cache_clear(&server->engine.memory_cache);
    index_store_clear(&server->engine.index);
    disk_cache_free(server->engine.disk_cache);
    uv_walk(&server->loop, close_handle, NULL);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    uv_loop_close(&server->loop);
    users_clear(&server->users);
    policy_unref(server->engine.policy);
}

int server_run(const struct config *config, struct policy *policy, struct listener *listener,
               bool has_landlock, struct error *err)
{
    static struct server server;
    server = (struct server){.config = config,
                             .listener = listener,
                             .has_landlock = has_landlock,
                             .started_at = now_ms()};
    server.engine.policy = policy;
    list_init(&server.clients);
    list_init(&server.users);
    scans_init(&server.scans, &server.engine);
    errno = -uv_loop_init(&server.loop);
    if (errno)
        return error_from_errno(err, "cannot set up the event loop");
    if (start_engine(&server, err) < 0 || start_listening(&server, err) < 0)
        return -1;

    const struct pool *pool = &server.engine.pool;
    if (server.io_uring_refusal.code != ERROR_NONE)
        log_line("%s; reading with pread", server.io_uring_refusal.message);
    log_line("%s listening on %s (%u threads, %s, %s, %.0f MiB)", STOKER_RELEASE,
             listener->address.sun_path, pool->active, server.simd,
             pool->use_io_uring ? "io_uring" : "pread", in_mib(server.engine.budget.limit));
    service_notify("READY=1");
    server_clients_changed(&server);
    uv_run(&server.loop, UV_RUN_DEFAULT);
    wind_down(&server);
    return 0;
}
