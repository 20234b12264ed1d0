#include "daemon/access/user.h"

static void set_limits(struct user *user, const struct limits *limits)
{
    uint64_t rings = budget_ring_limit(user->memory.budget);
    uint64_t part =
        limits->memory_percent < 100 ? rings / 100 * limits->memory_percent : UINT64_MAX;
    user->memory.quota = limits->memory ?: part;
}

struct user *users_find(struct list *users, uid_t uid, struct budget *budget,
                        const struct limits *limits)
{
    LIST_FOR_EACH (at, users)
        if (CONTAINER_OF(at, struct user, link)->uid == uid)
            return CONTAINER_OF(at, struct user, link);
    struct user *user = calloc(1, sizeof(*user));
    if (!user)
        return NULL;
    user->uid = uid;
    allowance_init(&user->memory, budget);
    set_limits(user, limits);
    list_append(users, &user->link);
    return user;
}

void users_set_limits(struct list *users, const struct limits *limits)
{
    LIST_FOR_EACH (at, users)
        set_limits(CONTAINER_OF(at, struct user, link), limits);
}

void users_clear(struct list *users)
{
    LIST_FOR_EACH (at, users)
        free(CONTAINER_OF(at, struct user, link));
    list_init(users);
}

int user_check_errands(const struct user *user, const struct limits *limits, struct error *err)
{
    if (user->errands < limits->streams)
        return 0;
    return error_set(err, ERROR_SYSTEM,
                     "user %u has %u loaders and listings at once, which is this daemon's limit; "
                     "close some, or have streams raised under [limits] in its configuration",
                     user->uid, user->errands);
}
