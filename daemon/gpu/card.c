#include "daemon/gpu/card.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/system/log.h"
#include "daemon/system/thread.h"
#include "proto/write.h"

/* Long enough to stop a crash loop, and short enough that a GPU that was reset gets another try. */
#define NOTE_LIFETIME_SECONDS 3600

static pthread_mutex_t cards_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list cards = {&cards, &cards};

void card_check_health(const struct card *card, const char *last_failure)
{
    static pthread_mutex_t first_only = PTHREAD_MUTEX_INITIALIZER;
    if (!cuda_is_poisoned())
        return;
    pthread_mutex_lock(&first_only); /* every GPU fails now, and the others are not to blame */
    const char *cause = last_failure ?: "a fatal CUDA error";
    AUTO_CLOSE int note =
        open(card->note, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (note < 0 || write_all(note, cause, strlen(cause)) < 0)
        log_line("cannot write %s: %s", card->note, strerror(errno));
    log_line("%s: %s; CUDA is of no more use in this process, so it ends",
             gpu_label(&card->id).text, cause);
    _exit(EXIT_FAILURE);
}

static int check_note(const struct card *card, struct error *err)
{
    char cause[512] = "";
    struct stat status;
    AUTO_CLOSE int note = open(card->note, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (note < 0 || fstat(note, &status) < 0 || status.st_uid != geteuid() ||
        time(NULL) - status.st_mtime > NOTE_LIFETIME_SECONDS ||
        read(note, cause, sizeof(cause) - 1) < 0)
        return 0;
    return error_set(
        err, ERROR_DEVICE,
        "this GPU ended an earlier daemon within the hour (%s); remove %s to try again", cause,
        card->note);
}

static int find_device(const struct gpu_id *wanted, CUdevice *device, struct error *err)
{
    int count = 0;
    if (cuda_load(err) < 0 || CUDA(err, cuDeviceGetCount, &count) < 0)
        return -1;
    for (int ordinal = 0; ordinal < count; ordinal++) {
        struct gpu_id id;
        if (CUDA(err, cuDeviceGet, device, ordinal) < 0 || cuda_device_id(*device, &id, err) < 0)
            return -1;
        if (memcmp(&id, wanted, sizeof(id)) == 0)
            return 0;
    }
    return error_set(err, ERROR_DEVICE, "the daemon cannot see %s", gpu_label(wanted).text);
}

static void find_address(struct card *card, CUdevice device)
{
    struct error unknown;
    int domain, bus, slot;
    if (CUDA(&unknown, cuDeviceGetAttribute, &domain, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, device) ==
            0 &&
        CUDA(&unknown, cuDeviceGetAttribute, &bus, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device) == 0 &&
        CUDA(&unknown, cuDeviceGetAttribute, &slot, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, device) == 0)
        snprintf(card->address, sizeof(card->address), "%04x:%02x:%02x.0", domain, bus, slot);
}

static void *run_card(void *argument)
{
    struct card *card = argument;
    pthread_mutex_lock(&card->lock);
    while (!card->stopping) {
        if (list_empty(&card->queue)) {
            pthread_cond_wait(&card->wake, &card->lock);
            continue;
        }
        struct list *item = card->queue.next;
        list_remove(item);
        pthread_mutex_unlock(&card->lock);
        card->run(item);
        pthread_mutex_lock(&card->lock);
    }
    pthread_mutex_unlock(&card->lock);
    return NULL;
}

/* The mode is checked before any context exists: in exclusive mode ours would shut the trainer out.
 */
static int open_card(struct card *card, struct error *err)
{
    CUdevice device = 0;
    if (check_note(card, err) < 0 || find_device(&card->id, &device, err) < 0 ||
        cuda_check_sharing(device, err) < 0 || context_open(&card->context, device, err) < 0)
        return -1;
    find_address(card, device);
    if (thread_start(&card->thread, "upload", run_card, card, err) == 0)
        return 0;
    context_close(&card->context);
    return -1;
}

static struct card *find_or_add(const struct gpu_id *id, const char *notes,
                                void (*run)(struct list *item))
{
    LIST_FOR_EACH (at, &cards) {
        struct card *card = CONTAINER_OF(at, struct card, link);
        if (memcmp(&card->id, id, sizeof(*id)) == 0)
            return card;
    }
    struct card *card = malloc(sizeof(*card));
    if (!card)
        return NULL;
    *card = (struct card){.id = *id,
                          .opening = PTHREAD_MUTEX_INITIALIZER,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .wake = PTHREAD_COND_INITIALIZER,
                          .run = run};
    snprintf(card->note, sizeof(card->note), "%s.%s", notes, gpu_label(id).text);
    list_init(&card->queue);
    list_append(&cards, &card->link);
    return card;
}

struct card *card_acquire(const struct gpu_id *id, const char *notes,
                          void (*run)(struct list *item), struct error *err)
{
    pthread_mutex_lock(&cards_lock);
    struct card *card = find_or_add(id, notes, run);
    if (card)
        card->users++;
    pthread_mutex_unlock(&cards_lock);
    if (!card) {
        error_format(err, ERROR_MEMORY, 0, "out of memory");
        return NULL;
    }
    pthread_mutex_lock(&card->opening);
    int result = card->context.handle ? 0 : open_card(card, err);
    pthread_mutex_unlock(&card->opening);
    if (result == 0)
        return card;
    card_check_health(card, err->message);
    card_unref(card);
    return NULL;
}

struct card *card_ref(struct card *card)
{
    pthread_mutex_lock(&cards_lock);
    card->users++;
    pthread_mutex_unlock(&cards_lock);
    return card;
}

static void unload_kernels(struct card *card)
{
    AUTO_LEAVE struct visit visit = {0};
    if (card->module.handle && context_enter_to_free(&card->context, &visit) == 0)
        module_unload(&card->module);
}

void card_unref(struct card *card)
{
    pthread_mutex_lock(&cards_lock);
    bool last = --card->users == 0;
    if (last)
        list_remove(&card->link);
    pthread_mutex_unlock(&cards_lock);
    if (!last)
        return;
    if (card->context.handle) {
        pthread_mutex_lock(&card->lock);
        card->stopping = true;
        pthread_cond_signal(&card->wake);
        pthread_mutex_unlock(&card->lock);
        pthread_join(card->thread, NULL);
        unload_kernels(card);
        context_close(&card->context);
        card_check_health(card, NULL);
    }
    free(card);
}

void card_submit(struct card *card, struct list *item)
{
    pthread_mutex_lock(&card->lock);
    list_append(&card->queue, item);
    pthread_cond_signal(&card->wake);
    pthread_mutex_unlock(&card->lock);
}
