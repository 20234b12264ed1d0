/* An intrusive, circular, doubly linked list. The head and the links have the same type. */
#pragma once

#include "proto/base.h"

struct list {
    struct list *previous, *next;
};

static inline void list_init(struct list *list)
{
    list->previous = list->next = list;
}

static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_append(struct list *list, struct list *link)
{
    *link = (struct list){list->previous, list};
    list->previous->next = link;
    list->previous = link;
}

/* Leaves the link as an empty list, so removing it twice is harmless. */
static inline void list_remove(struct list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

static inline size_t list_length(const struct list *list)
{
    size_t length = 0;
    for (const struct list *at = list->next; at != list; at = at->next)
        length++;
    return length;
}

/* Declares `at`, each link in turn. The body may remove that link, and no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): `at` is being declared
#define LIST_FOR_EACH(at, head)                                                   \
    for (struct list *at = (head)->next, *next_##at = (at)->next; (at) != (head); \
         (at) = next_##at, next_##at = (at)->next)
// NOLINTEND(bugprone-macro-parentheses)
